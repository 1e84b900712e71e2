"""The arguments that name a user's files, and say how they are read."""

from typing import Annotated, Any, Literal

import typer

Files = Annotated[
    list[str],
    typer.Argument(help="One file for each party. NAME=FILE gives the party another name."),
]
_PANEL = "How the files are read (VALUE for all, or NAME=VALUE for one party)"
Encoding = Annotated[
    list[str] | None, typer.Option(help="If not UTF-8: cp1252, utf-16, ...", rich_help_panel=_PANEL)
]
Decimal = Annotated[
    list[str] | None,
    typer.Option(help='"." or ",", where numbers allow both.', rich_help_panel=_PANEL),
]
Separator = Annotated[list[str] | None, typer.Option(help="Or tab.", rich_help_panel=_PANEL)]
SheetName = Annotated[list[str] | None, typer.Option(help="Of a workbook.", rich_help_panel=_PANEL)]
HeaderRow = Annotated[list[str] | None, typer.Option(help="From 1.", rich_help_panel=_PANEL)]
SimilarIds = Annotated[
    Literal["same", "different"] | None,
    typer.Option(help="What IDs are that differ only in punctuation, letter case or zeros."),
]


def given(**settings: object) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value not in (None, [], {})}
