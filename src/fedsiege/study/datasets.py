"""The data sets that a study can name."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from fedsiege.study.fields import ByName, Named, Number, Whole, problem

Rows = Annotated[Whole, Field(ge=2)]


class _Dataset(Named):
    columns: ClassVar[int | None] = None
    """How many feature or pixel columns there are to share out, where known without the data."""
    pixels: ClassVar[int] = 32 * 32
    """Pixels per image and training rows, for the cost estimate only."""
    rows: ClassVar[int] = 50_000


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
        path = given.get("path") or info.context["paths"].get(given.get("name"))
        if not isinstance(path, str | Path):
            return given
        return given | {"path": info.context["folder"] / Path(path).expanduser()}


class Cifar10(ImageFiles):
    name: Literal["cifar10"] = "cifar10"

    columns = 32


class Images(ImageFiles):
    """Any folder or tar of `train/<class>/` and `test/<class>/` images."""

    name: Literal["images"] = "images"


Dataset = Annotated[Bcw | Digits | Cifar10 | Images, Field(discriminator="name"), ByName]
