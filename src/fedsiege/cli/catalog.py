"""Lists what a study can name, from the settings' own definitions."""

from enum import StrEnum
from typing import Annotated, Any

import typer


class Topic(StrEnum):
    ATTACKS = "attacks"
    DEFENSES = "defenses"
    DATASETS = "datasets"
    NETWORKS = "networks"
    METHODS = "methods"


def alternatives(topic: Topic) -> list[Any]:
    from fedsiege.settings import datasets, fields
    from fedsiege.settings.personalized import methods
    from fedsiege.settings.vertical import attacks, defenses, networks

    unions: dict[Topic, list[Any]] = {
        Topic.ATTACKS: [attacks.AttackSettings],
        Topic.DEFENSES: [defenses.DefenseSettings],
        Topic.DATASETS: [datasets.Dataset, datasets.ImageDataset],
        Topic.NETWORKS: [networks.NetworkSettings],
        Topic.METHODS: [methods.Method],
    }
    models = (model for union in unions[topic] for model in fields.alternatives(union).values())
    return list(dict.fromkeys(models))


def show(topic: Annotated[Topic, typer.Argument(show_default=False)]) -> None:
    """List the attacks, defenses, data sets, networks or methods, with their settings."""
    from pydantic_core import to_jsonable_python
    from rich.console import Console
    from rich.table import Table

    from fedsiege.settings.fields import plain

    table = Table("Name", "What it is", "Settings, with their defaults", show_lines=True)
    for model in alternatives(topic):
        settings = [
            f"{key} (required)"
            if field.is_required()
            else f"{key}: {plain(to_jsonable_python(field.get_default(call_default_factory=True)))}"
            for key, field in model.model_fields.items()
            if key not in ("name", "code") and (key != "label" or field.is_required())
        ]
        name = model.model_fields["name"].default
        table.add_row(name, (model.__doc__ or "").partition("\n")[0], "\n".join(settings))
    Console(markup=False).print(table)
