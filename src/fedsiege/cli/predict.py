"""The commands that use the model of a study on tables."""

from pathlib import Path
from typing import Annotated

import typer

from fedsiege.cli.reading import Decimal, Encoding, Files, HeaderRow, Separator, SheetName, given

Results = Annotated[Path, typer.Argument(help="The folder of a study on tables.")]
Defense = Annotated[
    str | None, typer.Option(help="Take the run with this defense. Default: audit, if run.")
]
Seed = Annotated[int | None, typer.Option(help="Take this seed's tested run.")]
Key = Annotated[str | None, typer.Option(help="Or take any run, by its key in the results.")]
Code = Annotated[list[Path] | None, typer.Option(help="The file of a custom network or defense.")]
StoreOfResults = Annotated[
    Path | None,
    typer.Option(envvar="FEDSIEGE_STORE", help="Default: RESULTS/store or .fedsiege/store."),
]


def predict(
    results: Results,
    files: Files,
    out: Annotated[Path, typer.Option(help="The CSV file for the predictions.")],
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
    code: Code = None,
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
    """Score new rows with a stored run in which nobody attacked."""
    from fedsiege.decisions import prediction
    from fedsiege.models.choice import Wish, choose

    reading = given(
        id=id,
        encoding=encoding,
        decimal=decimal,
        separator=separator,
        sheet=sheet,
        header_row=header_row,
    )
    choice = choose(results, store, Wish(defense, seed, key, test_rows))
    options = prediction.Options(reading, code or (), test_rows, threshold)
    for line in prediction.predict(choice, files, options, out):
        print(line)


def export(
    results: Results,
    out: Annotated[Path, typer.Option(help="The folder for the ONNX files.")],
    defense: Defense = None,
    seed: Seed = None,
    key: Key = None,
    code: Code = None,
    store: StoreOfResults = None,
) -> None:
    """Write each party's part of a model and the server's as ONNX, with the preprocessing."""
    from fedsiege.errors import UserError
    from fedsiege.models import onnx_files
    from fedsiege.models.choice import Wish, choose
    from fedsiege.models.predictor import Predictor
    from fedsiege.report import manifest

    if (out / "results.csv").exists() or (out / "report.html").exists():
        raise UserError(f"{out}: holds results. Give the model its own folder, such as {out}/onnx.")
    choice = choose(results, store, Wish(defense, seed, key))
    files = onnx_files.files(Predictor(choice, code or ()))
    manifest.replace_files(out, files, choice.run.key)
    print(f"Run {choice.run.key}: {choice.title}.\nWrote {', '.join(files)} to {out}")
