"""The attack-by-defense table, ready for a paper."""

import re
import textwrap

from fedsiege.analysis import parties
from fedsiege.analysis.board import Board, cases
from fedsiege.analysis.statistics import SCORE_NAMES, points
from fedsiege.papers.cc_vfed import Condition
from fedsiege.report.formats import latex_text


def _stacked(text: str, width: int) -> str:
    """A line can end at a space, an opening bracket or an underscore, and never inside a word."""
    spaced = re.sub(r"([(_])", r"\1 ", text)
    wrapped = textwrap.wrap(spaced, width, break_long_words=False)
    lines = [latex_text(re.sub(r"([(_]) ", r"\1", line)) for line in wrapped]
    return lines[0] if len(lines) == 1 else r"\shortstack[l]{" + r"\\".join(lines) + "}"


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _scores(board: Board, conditions: list[Condition]) -> list[str]:
    among = cases(conditions, *parties.EVALUATIONS)
    shown = {d: points(board.worst(d, among)[1].mean) for d in board.defenses}
    best = max((shown[defense] for defense in board.deployable), key=float, default=None)
    return [
        rf"\textbf{{{text}}}" if text == best and defense in board.deployable else text
        for defense, text in shown.items()
    ]


def table(board: Board, study: str, caveat: str) -> str:
    caption = (
        f"Test {SCORE_NAMES[board.score]} in percent on {board.title}, as the mean over "
        f"{board.seeds} seed{'s' * (board.seeds > 1)}. Each entry is the worst over the attackers, "
        "and over clean and attacked test inputs. Bold marks the highest mean, which need not be "
        f"a significant lead; controls do not compete. {caveat}"
    )
    label = "-".join(re.findall(r"[a-z0-9]+", f"{study} {board.title}".lower()))
    header = [_stacked(name, 9) for name in board.defenses]
    groups = board.attack_groups()
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\label{{tab:{label}}}",
        rf"\begin{{tabular}}{{l{'r' * len(board.defenses)}}}",
        r"\toprule",
        _line(["Attack", *header]),
        r"\midrule",
        *(_line([_stacked(name, 30), *_scores(board, own)]) for name, own in groups.items()),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
