"""The building blocks of every settings model."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from fedsiege.errors import suggest
from fedsiege.settings.limits import MAX_SEEDS

STUDY_CURES = {
    "seed": 'Did you mean "seeds"? It takes a count, or a list such as [42].',
    "paths": "In a study, write dataset: {name: cifar10, path: PATH}.",
    "suite": "Only a file with suites and studies, such as params.yaml, has a suite to choose.",
}


def problem(text: str, *place: str | int) -> PydanticCustomError:
    """An error at `place`, a path of keys below the model or field that raises it."""
    return PydanticCustomError("setting", "{text}", {"text": text, "place": place})


def locate(path: str | Path, info: ValidationInfo) -> Path:
    """A path starts at the file that names it."""
    folder: Path = info.context["folder"] if info.context else Path()
    try:
        return folder / Path(path).expanduser()
    except RuntimeError:
        raise problem(f'"{path}" names no home folder. For your own, start with "~/".') from None


def added_later(old: Any) -> Any:
    """A setting that stays out of keys and records while it has the value that it used to imply."""
    return Field(old, exclude_if=lambda value: value == old)


def refuse_repeats(values: Iterable[Hashable], cure: str, *place: str | int) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise problem(f'"{value}" occurs {count} times. {cure}', *place)


def _not_a_switch(value: object) -> object:
    # pydantic reads false as 0, which would turn `threshold: false` into a threshold of 0.
    if isinstance(value, bool):
        raise problem(f"expected a number, not {str(value).lower()}. Give a number.")
    return value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _by_name(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


def _seed_list(value: object) -> object:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MAX_SEEDS:
        raise problem(f"give a count from 1 to {MAX_SEEDS}, or a list of seeds, not {value!r}.")
    return range(value)


def _distinct(values: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    refuse_repeats(values, "List each once.")
    return values


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise problem("give [lowest, highest], with the lower bound first.")
    return bounds


OneOrMany = BeforeValidator(_listed)
ByName = BeforeValidator(_by_name)
Distinct = AfterValidator(_distinct)

Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Number = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[Whole, Field(ge=1)]
Index = Annotated[Whole, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
InputRange = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
Seeds = Annotated[
    tuple[Annotated[Whole, Field(ge=0, lt=2**32)], ...],
    Field(min_length=1, max_length=MAX_SEEDS),
    BeforeValidator(_seed_list),
    Distinct,
]


class Settings(BaseModel):
    """Immutable, hashable, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )
    cures: ClassVar[dict[str, str]] = {}
    """Advice for wrong keys whose nearest right one would mislead."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    cure = cls.cures.get(key) or suggest(key, cls.model_fields)
                    raise problem(f"unknown key. {cure}", str(key))
        return given


class Named(Settings):
    """One of several alternatives, chosen by `name`."""

    name: str

    def describe(self) -> str:
        """The name and the settings that differ from the defaults: `sign_flip(c=0.1)`."""
        changed = self.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
        settings = ", ".join(f"{key}={plain(value)}" for key, value in changed.items())
        return f"{self.name}({settings})" if settings else self.name


class Labelled(Named):
    """An entry of a study's grid. Its label is for display only, so it stays out of keys."""

    label: Annotated[str, Field(min_length=1, max_length=80)] | None = Field(None, exclude=True)

    @property
    def title(self) -> str:
        return self.label or self.describe()


def plain(value: object) -> str:
    """A setting's value as a user would type it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)


def alternatives(union: Any) -> dict[str, Any]:
    """The models of an annotated union, by their names."""
    return {model.model_fields["name"].default: model for model in get_args(get_args(union)[0])}


def with_defaults(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Fills settings in, one level deep. A section that names another alternative stands alone."""
    filled = defaults | given
    for key, section in defaults.items():
        if not (isinstance(section, dict) and key in given):
            continue
        own = {} if given[key] is None else given[key]
        name = section.get("name")
        own = _by_name(own) if name else own
        if isinstance(own, dict) and own.get("name", name) == name:
            filled[key] = section | own
    return filled


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names: `training.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
