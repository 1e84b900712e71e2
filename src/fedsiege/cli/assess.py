"""The command that judges a user's partners."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedsiege.cli.options import Jobs, Out, StoreFolder, Track
from fedsiege.cli.reading import (
    Decimal,
    Encoding,
    Files,
    HeaderRow,
    Separator,
    SheetName,
    SimilarIds,
    given,
)
from fedsiege.errors import UserError

_COLUMNS, _TEST = "What the columns mean", "How it is tested"


def _types(flags: list[str]) -> dict[str, str]:
    pairs = [flag.rpartition("=") for flag in flags]
    if wrong := [kind for column, _, kind in pairs if not column]:
        raise UserError(f'--type: "{wrong[0]}" names no column. Write COLUMN=TYPE.')
    return {column: kind for column, _, kind in pairs}


def _missing(flags: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for column, _, code in (flag.rpartition("=") for flag in flags):
        found.setdefault(column or "*", []).append(code)
    return found


def assess(
    files: Files,
    label: Annotated[str, typer.Option(help="The column to predict.")],
    out: Out,
    id: Annotated[
        list[str] | None,
        typer.Option(help="The column that matches rows, or NAME=COLUMN. Repeat for several."),
    ] = None,
    by_position: Annotated[
        bool, typer.Option("--by-position", help="Row n of every file is the same entity.")
    ] = False,
    label_file: Annotated[Path | None, typer.Option(help="A file of IDs and labels.")] = None,
    value_only: Annotated[bool, typer.Option("--value-only", help="Skip the attacks.")] = False,
    trust: Annotated[
        list[str] | None, typer.Option(help="A party whose attacks need not be simulated.")
    ] = None,
    min_gain: Annotated[
        float | None, typer.Option(help="The least gain worth having. Default: 0.01, one point.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="classes or regression.", rich_help_panel=_COLUMNS)
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(help="A column to leave out.", rich_help_panel=_COLUMNS)
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(help="A column of numbers that are codes.", rich_help_panel=_COLUMNS),
    ] = None,
    type: Annotated[
        list[str] | None,
        typer.Option(help="COLUMN=number, category, date or %d/%m/%Y.", rich_help_panel=_COLUMNS),
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(help="A word or code for a blank, or COLUMN=CODE.", rich_help_panel=_COLUMNS),
    ] = None,
    similar_ids: SimilarIds = None,
    similar_labels: Annotated[
        Literal["same", "different"] | None,
        typer.Option(help='What labels such as "yes" and "Yes." are.', rich_help_panel=_COLUMNS),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=1, help="Default: 5. 1 is one split.", rich_help_panel=_TEST)
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="Test on this column's latest rows.", rich_help_panel=_TEST)
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(help="Keep rows that share this column together.", rich_help_panel=_TEST),
    ] = None,
    independent_rows: Annotated[
        bool,
        typer.Option(
            "--independent-rows", help="Look for no rows of one entity.", rich_help_panel=_TEST
        ),
    ] = False,
    seeds: Annotated[
        int | None,
        typer.Option(
            min=1, help="Runs of each attack and defense. Default: 5.", rich_help_panel=_TEST
        ),
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    separator: Separator = None,
    sheet: SheetName = None,
    header_row: HeaderRow = None,
    track: Track = False,
    store: StoreFolder = None,
    jobs: Jobs = None,
) -> None:
    """Say of each partner whether to take it: what it adds, and what harm it could do."""
    from fedsiege.assessment import request
    from fedsiege.cli import party_files
    from fedsiege.pipeline import display, local
    from fedsiege.settings.table_files import LABELS

    paths = party_files.named_files(files)
    if label_file and not label_file.exists():
        raise UserError(f"{label_file}: there is no such file. Check --label-file.")
    paths |= {LABELS: label_file} if label_file else {}
    flags = given(
        encoding=encoding, decimal=decimal, separator=separator, sheet=sheet, header_row=header_row
    )
    readings, (shared_id, own_ids) = (
        party_files.readings(flags, paths),
        party_files.ids(id or [], paths),
    )
    for role, columns in own_ids.items():
        readings[role]["id"] = columns
    dataset = given(
        id=shared_id,
        align="position" if by_position else None,
        label=label,
        task=task,
        time=time,
        group_by=group,
        exclude=exclude,
        categorical=categorical,
        types=_types(type or []),
        missing=_missing(missing or []),
        similar_ids=similar_ids,
        similar_labels=similar_labels,
        independent_rows=independent_rows or None,
    )
    asked = request.AssessmentRequest(
        paths, dataset, readings, folds, seeds, trust or (), value_only, min_gain
    )
    study = request.study_for(asked, out)
    with local.reserved(out):
        file = request.write_study(study, out, store, track)
        again = request.run_command(file, out, store, track)
        print(f"The study is in {file}. To change it, edit it and run: {again}", file=sys.stderr)
        plan = local.plan_file(file, jobs=jobs)
        with local.carried_out(plan, local.Options(out, store, jobs, track)) as results:
            attacked = any(row.scope for row in plan.outline.rows())
            simulated = "\nThe attacks were simulated." if attacked else ""
            display.show_findings(results.verdict + simulated, out)
