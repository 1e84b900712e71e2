"""Markdown, LaTeX and CSV. Whatever a user named stays text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

_EMPTY = ("", "–", "not run")
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "±": r"$\pm$",
        "²": r"$^2$",
        "→": r"$\rightarrow$",
    }
)


def markdown_text(text: str) -> str:
    # An underscore inside a word has no meaning in Markdown, and names are full of them.
    special = r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def starts_like_a_formula(value: object) -> bool:
    """A plain number, such as the class -1, does not."""
    if not (isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))):
        return False
    return not re.fullmatch(r"[-+]\d+(\.\d+)?", value)


def csv_bytes(frame: pd.DataFrame, separator: str = ",") -> bytes:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def defuse(value: object) -> object:
        return f"'{value}" if starts_like_a_formula(value) else value

    safe = frame.set_axis(range(frame.shape[1]), axis=1)  # a user's names may repeat
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(defuse)
    header = [str(defuse(name)) for name in frame.columns]
    return safe.to_csv(sep=separator, index=False, header=header, lineterminator="\n").encode()


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[str]
    groups: Sequence[Sequence[Sequence[str]]]
    """Rows, in groups that belong together."""
    note: str = ""
    compact: bool = False
    """Whether its cells are short enough for up to five columns to fit a phone's screen."""

    def without_empty_columns(self) -> "TextTable":
        """Drops the columns that have nothing to show in any row."""
        rows = [row for group in self.groups for row in group]
        kept = [i for i in range(len(self.header)) if any(row[i] not in _EMPTY for row in rows)]
        groups = [[[row[i] for i in kept] for row in group] for group in self.groups]
        return replace(self, header=[self.header[i] for i in kept], groups=groups)

    def markdown_rows(self) -> str:
        def line(row: Sequence[str]) -> str:
            return f"| {' | '.join(map(markdown_text, row))} |"

        rows = [line(row) for group in self.groups for row in group]
        return "\n".join([line(self.header), "|" + "---|" * len(self.header), *rows])

    def markdown(self) -> str:
        parts = [f"### {markdown_text(self.title)}", self.markdown_rows(), markdown_text(self.note)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def latex(self) -> str:
        def line(row: Sequence[str]) -> str:
            return " & ".join(map(latex_text, row)) + " \\\\\n"

        body = "\\hline\n".join("".join(map(line, g)) for g in [[self.header], *self.groups])
        return (
            "\\begin{table}[htbp]\n\\centering\\footnotesize\n"
            f"\\caption{{{latex_text(f'{self.title}. {self.note}')}}}\n"
            f"\\begin{{tabular}}{{{'l' * len(self.header)}}}\n\\hline\n{body}\\hline\n"
            "\\end{tabular}\n\\end{table}\n"
        )
