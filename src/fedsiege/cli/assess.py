"""The commands for a user's own tables."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fedsiege.cli.options import Jobs, Out, StoreFolder, Track

Files = Annotated[
    list[str],
    typer.Argument(help="One file for each party. NAME=FILE gives the party another name."),
]
_READING = "How the files are read (a study file can set these for each file)"
Encoding = Annotated[
    str | None, typer.Option(help="If not UTF-8: cp1252, utf-16, ...", rich_help_panel=_READING)
]
Decimal = Annotated[
    str | None, typer.Option(help='"." or ",", where numbers allow both.', rich_help_panel=_READING)
]
Separator = Annotated[str | None, typer.Option(help="Or tab.", rich_help_panel=_READING)]
SheetName = Annotated[str | None, typer.Option(help="Of a workbook.", rich_help_panel=_READING)]
HeaderRow = Annotated[int | None, typer.Option(help="From 1.", rich_help_panel=_READING)]


def _given(**settings: object) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value not in (None, [])}


def assess(
    files: Files,
    label: Annotated[str, typer.Option(help="The column to predict.")],
    out: Out,
    id: Annotated[
        list[str] | None, typer.Option(help="The column that matches rows. Repeat for several.")
    ] = None,
    by_position: Annotated[
        bool, typer.Option("--by-position", help="Row n of every file is the same entity.")
    ] = False,
    label_file: Annotated[Path | None, typer.Option(help="A file of IDs and labels.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(help="A column of numbers that are codes.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="Default: 3 to 10, by size.")] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    separator: Separator = None,
    sheet: SheetName = None,
    header_row: HeaderRow = None,
    track: Track = False,
    store: StoreFolder = None,
    jobs: Jobs = None,
) -> None:
    """Measure what each party adds, what harm it could do, and which defense holds."""
    from fedsiege.assess import assessment
    from fedsiege.pipeline import display, local

    reading = _given(
        encoding=encoding, decimal=decimal, separator=separator, sheet=sheet, header_row=header_row
    )
    dataset = _given(
        id=id,
        align="position" if by_position else None,
        label=label,
        exclude=exclude,
        categorical=categorical,
    )
    study = assessment.write_study(files, label_file, reading, dataset, seeds, out)
    print(f"The study is in {study}. To change it, edit it and use fedsiege run.", file=sys.stderr)
    plan = local.plan_file(study, jobs=jobs)
    with local.carried_out(plan, local.Options(out, store, jobs, track)) as results:
        display.show_findings(f"{results.verdict}\n\nThe attacks were simulated.", out)


def predict(
    results: Annotated[Path, typer.Argument(help="The folder of a study on tables.")],
    files: Files,
    out: Annotated[Path, typer.Option(help="The CSV file for the predictions.")],
    defense: Annotated[
        str | None, typer.Option(help="Take the run with this defense. Default: audit, if run.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the study's first.")] = None,
    key: Annotated[str | None, typer.Option(help="Or take any run, by results.csv's key.")] = None,
    test_rows: Annotated[
        bool, typer.Option("--test-rows", help="Score only the rows that the run was tested on.")
    ] = False,
    code: Annotated[
        list[Path] | None, typer.Option(help="The file of a custom network or defense.")
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    separator: Separator = None,
    sheet: SheetName = None,
    header_row: HeaderRow = None,
    store: Annotated[
        Path | None,
        typer.Option(envvar="FEDSIEGE_STORE", help="Default: RESULTS/store or .fedsiege/store."),
    ] = None,
) -> None:
    """Score new rows with a stored run in which nobody attacked."""
    from fedsiege.assess import prediction

    reading = _given(
        encoding=encoding, decimal=decimal, separator=separator, sheet=sheet, header_row=header_row
    )
    run = prediction.choose_run(results, store, defense, seed, key)
    for line in prediction.predict(run, files, reading, code or [], test_rows, out):
        print(line)
