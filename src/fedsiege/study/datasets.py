"""The data sets that a study can name."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, model_validator

from fedsiege.study.fields import ByName, InputRange, Whole, locate, problem
from fedsiege.study.source import DataSource
from fedsiege.study.tables import Tables

NO_CELEBA = (
    "CelebA is not downloaded, because its license must be accepted first. Get it from "
    "mmlab.ie.cuhk.edu.hk/projects/CelebA.html, and name its folder in a study as "
    "dataset: {name: celeba, path: PATH}, or in params.yaml as paths: {celeba: PATH}."
)

Rows = Annotated[Whole, Field(ge=2)]


class Bcw(DataSource):
    """Breast Cancer Wisconsin, as CC-VFed uses it."""

    name: Literal["bcw"] = "bcw"
    test_scaler: Literal["train", "refit"] = "train"
    input_range: InputRange | None = None

    columns = 28
    rows = 426


class Digits(DataSource):
    """scikit-learn's 8 x 8 handwritten digits."""

    name: Literal["digits"] = "digits"

    columns = 8
    pixels = 8 * 8
    rows = 1347
    classes = 10


class ImageFiles(DataSource):
    """Images that the user can supply. Keys hold the files' content, never their path."""

    path: Path | None = Field(None, exclude=True)
    train_rows: Rows | None = None
    test_rows: Rows | None = None

    @model_validator(mode="before")
    @classmethod
    def _locate(cls, given: object, info: ValidationInfo) -> object:
        if not (info.context and isinstance(given, dict)):
            return given
        path = given.get("path") or info.context["paths"].get(str(given.get("name")))
        if not isinstance(path, str | Path):
            return given
        return given | {"path": locate(path, info)}


class Cifar10(ImageFiles):
    """CIFAR-10, downloaded or from a copy."""

    name: Literal["cifar10"] = "cifar10"

    columns = 32
    classes = 10


class CelebA(ImageFiles):
    """CelebA, from a copy."""

    name: Literal["celeba"] = "celeba"

    pixels = 50 * 50
    classes = 16


class Images(ImageFiles):
    """Any folder or tar of `train/<class>/` and `test/<class>/` images."""

    name: Literal["images"] = "images"

    def require_path(self) -> None:
        if not self.path:
            raise problem("say where the images are: {name: images, path: ...}.", "dataset")


Dataset = Annotated[Bcw | Digits | Cifar10 | Images | Tables, Field(discriminator="name"), ByName]
ImageDataset = Annotated[Digits | Cifar10 | CelebA | Images, Field(discriminator="name"), ByName]
