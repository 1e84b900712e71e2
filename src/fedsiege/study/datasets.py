"""The data sets that a study can name."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from fedsiege.study.fields import ByName, Named, Number, Whole, problem

NO_CELEBA = (
    "CelebA is not downloaded, because its license must be accepted first. Get it from "
    "mmlab.ie.cuhk.edu.hk/projects/CelebA.html, and name its folder in a study as "
    "dataset: {name: celeba, path: PATH}, or in params.yaml as paths: {celeba: PATH}."
)

Rows = Annotated[Whole, Field(ge=2)]


def locate(path: str | Path, info: ValidationInfo) -> Path:
    """A path starts at the file that names it."""
    folder: Path = info.context["folder"] if info.context else Path()
    try:
        return folder / Path(path).expanduser()
    except RuntimeError:
        raise problem(f'"{path}" names no home folder. For your own, start with "~/".') from None


class _Dataset(Named):
    columns: ClassVar[int | None] = None
    """How many feature or pixel columns there are to share out, where known without the data."""
    pixels: ClassVar[int] = 32 * 32
    """Pixels per image and training rows, for the cost estimate only."""
    rows: ClassVar[int] = 50_000
    classes: ClassVar[int | None] = None

    def require_path(self) -> None:
        """Fails if there is no telling which data is meant."""


class Bcw(_Dataset):
    """Breast Cancer Wisconsin, as CC-VFed uses it."""

    name: Literal["bcw"] = "bcw"
    test_scaler: Literal["train", "refit"] = "train"
    input_range: tuple[Number, Number] | None = None

    columns = 28
    rows = 426

    @model_validator(mode="after")
    def _ordered_range(self) -> Self:
        if self.input_range and self.input_range[0] >= self.input_range[1]:
            raise problem("give [lowest, highest], with the lower bound first.", "input_range")
        return self


class Digits(_Dataset):
    """scikit-learn's 8 x 8 handwritten digits."""

    name: Literal["digits"] = "digits"

    columns = 8
    pixels = 8 * 8
    rows = 1347
    classes = 10


class ImageFiles(_Dataset):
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
    name: Literal["cifar10"] = "cifar10"

    columns = 32
    classes = 10


class CelebA(ImageFiles):
    name: Literal["celeba"] = "celeba"

    pixels = 50 * 50
    classes = 16


class Images(ImageFiles):
    """Any folder or tar of `train/<class>/` and `test/<class>/` images."""

    name: Literal["images"] = "images"

    def require_path(self) -> None:
        if not self.path:
            raise problem("say where the images are: {name: images, path: ...}.", "dataset")


Dataset = Annotated[Bcw | Digits | Cifar10 | Images, Field(discriminator="name"), ByName]
ImageDataset = Annotated[Digits | Cifar10 | CelebA | Images, Field(discriminator="name"), ByName]
