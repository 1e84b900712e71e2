"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

StudyFile = Annotated[Path, typer.Argument(help="A study file, or a file like params.yaml.")]
Suite = Annotated[str | None, typer.Option(help="Another suite than the one that the file names.")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
Track = Annotated[bool, typer.Option(help="Log the runs to MLflow.")]
StoreFolder = Annotated[
    Path | None,
    typer.Option(envvar="FEDSIEGE_STORE", help="Where runs are kept. Default: OUT/store."),
]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, help="Workers at a time. Default: one per GPU, or per core and 2 GB."),
]
