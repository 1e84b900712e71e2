"""The commands that use the model of a study on tables."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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

if TYPE_CHECKING:
    from fedsiege.prediction.findings import UnlikeTraining
    from fedsiege.prediction.predictor import Predictor
    from fedsiege.prediction.selection import Selection

Results = Annotated[Path, typer.Argument(help="The folder of a study on tables.")]
Defense = Annotated[
    str | None, typer.Option(help="Take the run with this defense. Default: the recommended one.")
]
Seed = Annotated[int | None, typer.Option(help="Take this seed's tested run.")]
Key = Annotated[str | None, typer.Option(help="Or take any run, by its key in the results.")]
Code = Annotated[list[Path] | None, typer.Option(help="The file of a custom network or defense.")]
Without = Annotated[
    list[str] | None, typer.Option(help="Take the model that does without this partner.")
]
State = Annotated[
    Path | None, typer.Option(help="What a late_labels model has learned, from save_state.")
]
StoreOfResults = Annotated[
    Path | None,
    typer.Option(envvar="FEDSIEGE_STORE", help="Default: RESULTS/store or .fedsiege/store."),
]


def _load(selection: "Selection", code: list[Path] | None, state: Path | None) -> "Predictor":
    from fedsiege.numerics.repeatability import make_repeatable
    from fedsiege.prediction.predictor import Predictor

    make_repeatable()
    model = Predictor(selection, code or ())
    if state:
        model.main.model.load_state(state)
    return model


def _ways_to_go_on(error: "UnlikeTraining") -> str:
    def command(flag: str) -> str:
        flags = [f"{flag}={party}" for party in error.parties]
        return shlex.join(["fedsiege", *sys.argv[1:], *flags])

    lines = ["To use these rows anyway:", f"  {command('--accept')}"]
    if error.can_go_without:
        without = f"To predict without {' and '.join(error.parties)}:"
        lines = [without, f"  {command('--without')}", *lines]
    return "\n".join(lines)


def predict(
    results: Results,
    files: Files,
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .parquet or .xlsx.")],
    threshold: Annotated[
        float | None,
        typer.Option(help="Of two classes, predict the rarer from this probability on."),
    ] = None,
    defense: Defense = None,
    seed: Seed = None,
    key: Key = None,
    test_rows: Annotated[
        bool, typer.Option("--test-rows", help="Score only the rows that the run was tested on.")
    ] = False,
    without: Without = None,
    state: State = None,
    code: Code = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(help="Use this party's file, although it is unlike the training rows."),
    ] = None,
    similar_ids: SimilarIds = None,
    id: Annotated[
        list[str] | None, typer.Option(help="NAME=COLUMN, if a file's ID now has another name.")
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    separator: Separator = None,
    sheet: SheetName = None,
    header_row: HeaderRow = None,
    store: StoreOfResults = None,
) -> None:
    """Score new rows with the recommended model, or with one that you name."""
    from fedsiege.cli import party_files
    from fedsiege.prediction.selection import ModelQuery, select

    paths = party_files.named_files(files)
    model = _load(select(results, store, ModelQuery(defense, seed, key, test_rows)), code, state)
    from fedsiege.prediction import findings, from_files

    reading = given(
        id=id,
        encoding=encoding,
        decimal=decimal,
        separator=separator,
        sheet=sheet,
        header_row=header_row,
    )
    roles = from_files.roles_of(paths, model)
    readings = party_files.readings(reading, roles)
    options = from_files.Options(
        readings, test_rows, threshold, without or (), accept or (), similar_ids
    )
    try:
        print(*from_files.predict(model, roles, options, out), sep="\n")
    except findings.UnlikeTraining as error:
        raise UserError(f"{error}\n{_ways_to_go_on(error)}") from None


def export(
    results: Results,
    out: Annotated[Path, typer.Option(help="The folder for the parties' folders.")],
    defense: Defense = None,
    seed: Seed = None,
    key: Key = None,
    without: Without = None,
    state: State = None,
    code: Code = None,
    store: StoreOfResults = None,
) -> None:
    """Write a model as ONNX: a folder for each party, with its preprocessing, and the server's."""
    from fedsiege.prediction.selection import ModelQuery, select

    model = _load(select(results, store, ModelQuery(defense, seed, key)), code, state)
    from fedsiege.prediction.export import export

    print(*export(model, without or (), out), sep="\n")
