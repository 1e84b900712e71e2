"""When one defense or method may be called better than another."""

from collections.abc import Mapping, Sequence

from fedsiege.analysis.statistics import Estimate

RULE = (
    "A lead is named only if the 95% interval of the difference, paired by seed, lies above zero "
    "against every rival. For a worst case, the interval is widened by the number of cases that "
    "the rival's worst was picked from. Of two equal rivals, one is so named in at most 5% of "
    "studies."
)

Cases = Sequence[Estimate]
"""A contender's score in each case. It is judged by the lowest."""


def beats(first: Cases, second: Cases) -> bool:
    """Whether every case of `first` is shown to lie above one and the same case of `second`.

    The lowest of many means is low partly by chance, so the level is corrected (Bonferroni).
    """
    level = 1 - 0.05 / len(second)
    return any(all(own.less(rival, level).low > 0 for own in first) for rival in second)


def leader(contenders: Mapping[str, Cases]) -> str | None:
    """The one that beats all the others, if there is one."""
    best = max(contenders, key=lambda name: min(case.mean for case in contenders[name]))
    rivals = [cases for name, cases in contenders.items() if name != best]
    return best if rivals and all(beats(contenders[best], own) for own in rivals) else None
