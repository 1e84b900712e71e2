"""What each paper claims, as comparisons between the cells of its tables."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fedsiege.papers import cc_vfed
from fedsiege.papers.cc_vfed import BOTH, HISTORY, NEITHER, THRESHOLD, UNDEFENDED, Experiment
from fedsiege.papers.pfeddef import Cell as PosterCell

Pair = tuple[Hashable, Hashable]
Direction = Literal["higher", "lower", "no_worse"]


@dataclass(frozen=True)
class Claim:
    text: str
    compares: str
    direction: Direction
    """How the first cell of a pair stands to the second, on average, if the claim is true."""
    pairs: Sequence[Pair]


_ALL = [attack["label"] for attack in cc_vfed.ATTACKS]
_CLEAN, _NOISY, _FLIPS = _ALL[:1], _ALL[1:3], _ALL[3:]
_USES = {
    BOTH: "both",
    HISTORY: "history alone",
    THRESHOLD: "the threshold alone",
    NEITHER: "neither",
}


def _cells(experiment: Experiment, attacks: Sequence[str]) -> list[cc_vfed.Cell]:
    return [cell for cell in experiment.cells().values() if cell.attack in attacks]


def _paired(first: Experiment, second: Experiment, attacks: Sequence[str]) -> list[Pair]:
    return list(zip(_cells(first, attacks), _cells(second, attacks), strict=True))


def _about_attacks(plain: Experiment) -> list[Claim]:
    (clean,) = _cells(plain, _CLEAN)
    weak, strong = _cells(plain, _FLIPS[:1]), _cells(plain, _FLIPS[1:])
    return [
        Claim(
            "Sign flips harm the model",
            "flips less no attack",
            "lower",
            [(cell, clean) for cell in _cells(plain, _FLIPS)],
        ),
        Claim(
            "A flip that also shrinks the inputs harms more",
            "c=0.1 less c=1",
            "lower",
            list(zip(strong, weak, strict=True)),
        ),
        Claim(
            "Random and permuted inputs do little harm",
            "these attacks less no attack",
            "no_worse",
            [(cell, clean) for cell in _cells(plain, _NOISY)],
        ),
    ]


def _about_the_defense(best: Experiment) -> list[Claim]:
    def claim(text: str, way: Direction, own: Experiment, attacks: Sequence[str]) -> Claim:
        pairs = _paired(own, replace(own, defense=UNDEFENDED), attacks)
        return Claim(text, "CC-VFed less no defense", way, pairs)

    found = [claim("CC-VFed wins accuracy back under sign flips", "higher", best, _FLIPS)]
    if best.dataset == "bcw":  # the paper does not claim this for images
        text = "CC-VFed wins accuracy back with three parties too"
        found.append(claim(text, "higher", replace(best, parties=3), _FLIPS))
    return [
        *found,
        claim("CC-VFed costs little when nobody attacks", "no_worse", best, _CLEAN),
        claim("CC-VFed costs little under random and permuted inputs", "no_worse", best, _NOISY),
    ]


def _about_variants(best: Experiment) -> list[Claim]:
    own = "Threshold with history" if best.defense == BOTH else "No threshold and no history"
    found = [
        Claim(
            f"{own} beats {uses}",
            f"{_USES[best.defense]} less {uses}",
            "higher",
            _paired(best, replace(best, defense=variant), _ALL),
        )
        for variant, uses in _USES.items()
        if variant != best.defense
    ]
    counts = {2: "two", 3: "three"} if best.dataset == "bcw" else {3: "three"}
    for parties, count in counts.items():
        text = f"With {count} parties, an ELU server defends better than a ReLU one"
        elu = replace(best, parties=parties)
        pairs = _paired(elu, replace(elu, activation="relu"), _ALL)
        found.append(Claim(text, "ELU less ReLU", "higher", pairs))
    return found


def of_cc_vfed(dataset: str) -> list[Claim]:
    """Unless a claim says otherwise: two parties, ELU, and the variant that the paper prefers."""
    plain = Experiment(dataset, 2, "elu")
    best = replace(plain, defense=cc_vfed.PREFERRED[dataset])
    return [*_about_attacks(plain), *_about_the_defense(best), *_about_variants(best)]


def of_pfeddef() -> list[Claim]:
    names = {"accuracy": "accuracy", "adv_accuracy": "adv. accuracy", "target_hit": "target hit"}

    def between(text: str, first: str, way: Direction, second: str, score: str) -> Claim:
        pair = (PosterCell(first, score), PosterCell(second, score))
        return Claim(text, f"{names[score]}, {first} less {second}", way, [pair])

    attacked = PosterCell("FedAvg", "adv_accuracy")
    return [
        Claim(
            "One client can fool FedAvg at all the others",
            "adv. accuracy less accuracy",
            "lower",
            [(attacked, PosterCell("FedAvg", "accuracy"))],
        ),
        Claim(
            "A client does more harm than an outsider can",
            "adv. accuracy, internal less external",
            "lower",
            [(attacked, attacked._replace(threat="external"))],
        ),
        between("Training alone is less accurate", "Local", "lower", "FedAvg", "accuracy"),
        between("Personal models are more accurate", "FedEM", "higher", "FedAvg", "accuracy"),
        between("Personal models weaken the attack", "FedEM", "higher", "FedAvg", "adv_accuracy"),
        between("Personal models weaken targeting", "FedEM", "lower", "FedAvg", "target_hit"),
        between("pFedDef is more robust than FedEM", "pFedDef", "higher", "FedEM", "adv_accuracy"),
        between("pFedDef is more robust than FAT", "pFedDef", "higher", "FAT", "adv_accuracy"),
        between("pFedDef is about as accurate as FAT", "pFedDef", "no_worse", "FAT", "accuracy"),
        between("Propagation adds robustness", "Prop.", "higher", "No Prop.", "adv_accuracy"),
    ]
