"""Chooses the stored run that scores new rows, and those that stand in where a party is missing."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedsiege.errors import UserError, suggest
from fedsiege.models.lookup import stores
from fedsiege.plan.graph import ALL_ROWS
from fedsiege.settings.table_files import Tables
from fedsiege.settings.vertical.cell import PARTY_NAMES
from fedsiege.store.records import Record
from fedsiege.store.store import PIPELINE_STORE, Store

_COLUMNS = ["dataset", "attack", "attacker", "defense", "seed", "key"]


@dataclass(frozen=True)
class Wish:
    """What the user asked for. With nothing, it is the model that was trained for use."""

    defense: str | None = None
    seed: int | None = None
    key: str | None = None
    test_rows: bool = False


@dataclass(frozen=True)
class Choice:
    store: Store
    run: Record
    name: str
    """Its defense, as the study calls that."""
    title: str
    stand_ins: list[Record]
    """Undefended runs without some parties, on the same rows and with the same seed."""
    acts_on_checks: bool
    """Whether a defense may set a party aside because of a whole file."""


def _listed(file: Path) -> pd.DataFrame:
    try:
        rows = pd.read_csv(file, dtype=str, keep_default_na=False)
        return rows[_COLUMNS].assign(trained_on=rows.get("trained_on", ""))
    except (OSError, ValueError, KeyError):
        raise UserError(
            f"{file}: is missing, or not the results of a vertical study. Give the folder that "
            "assess or run wrote."
        ) from None


def _wished(file: Path, rows: pd.DataFrame, wish: Wish, grid: pd.DataFrame) -> pd.Series:
    defense = wish.defense
    if not wish.key:
        rows = rows[rows.attacker == ""]
        if rows.empty:
            raise UserError(f"{file}: every run has an attacker. Choose one with --key.")
        final = rows[rows.trained_on == ALL_ROWS]
        tested = wish.seed is not None or wish.test_rows or final.empty
        rows = rows[rows.trained_on != ALL_ROWS] if tested else final
        known = list(grid.defense[grid.attacker == ""].unique()) or [rows.defense.iloc[0]]
        if not defense and len(known) > 1 and "audit" not in known:
            raise UserError(f"{file}: say which run to take, with --defense {'|'.join(known)}.")
        defense = defense or ("audit" if "audit" in known else known[0])
    for column, wanted in (("key", wish.key), ("defense", defense), ("seed", wish.seed)):
        if wanted is not None:
            matches = rows[column].str.removeprefix("'") == str(wanted).removeprefix("'")
            if not matches.any():
                hint = suggest(wanted, rows[column], most=12)
                raise UserError(f'{file}: has no run with the {column} "{wanted}". {hint}')
            rows = rows[matches]
    return rows.iloc[0]


def _store_with(key: str, folder: Path, store: Path | None) -> Store:
    candidates = [Store(root) for root in ([store] if store else stores(folder)) if root.is_dir()]
    for own in candidates:
        if own.file(key).is_file() and key in own.finished():
            return own
    root = candidates[0].root if candidates else store or PIPELINE_STORE.absolute()
    raise UserError(f"{root}: lacks the run {key}. Name its store with --store.")


def _by_absence(rows: pd.DataFrame, store: Store) -> pd.DataFrame:
    """The runs without some parties once more, as "without shop" and as "bank alone"."""
    named, unique = [], rows.drop_duplicates("key")
    for row in unique[unique.key.isin(store.finished())].to_dict("records"):
        settings = store.record(row["key"]).settings
        parties = Tables.model_validate(settings["dataset"]).parties
        absent = [parties[PARTY_NAMES.index(letter)] for letter in settings["absent"]]
        names = [f"without {'+'.join(absent)}"] if absent else []
        present = [party for party in parties if party not in absent]
        names += [f"{present[0]} alone"] if absent and len(present) == 1 else []
        named += [row | {"attack": "none", "attacker": "", "defense": name} for name in names]
    return pd.DataFrame(named, columns=rows.columns)


def choose(folder: Path, store: Path | None, wish: Wish) -> Choice:
    file, models = folder / "results.csv", folder / "models.csv"
    grid = _listed(file)
    if (grid.dataset != "tables").any():
        raise UserError(
            f"{file}: its study uses {grid.dataset[0]}, and predictions need one on tables. In "
            "Python, load one of its runs with key=KEY."
        )
    rows = pd.concat([grid, _listed(models)]) if models.is_file() else grid
    if wish.defense and wish.defense not in set(rows.defense) and len(rows):
        rows = pd.concat([rows, _by_absence(rows, _store_with(rows.key.iloc[0], folder, store))])
    row = _wished(file, rows, wish, grid)
    if row.trained_on == ALL_ROWS and wish.test_rows:
        raise UserError(f"{row.key}: was trained on all the rows, so it has no test rows.")
    runs = _store_with(row.key, folder, store)
    run, name = runs.record(row.key), row.defense.removeprefix("'")
    attack = f"{row.attack} by {row.attacker}" if row.attacker else "no attack"
    trained = "trained on all rows" if row.trained_on == ALL_ROWS else f"seed {row.seed}"
    title = f"defense {name}, {trained}, {attack}"
    if run.result["diverged"]:
        raise UserError(f"The run ({title}) diverged. Choose another --seed or --defense.")
    finished = runs.finished()
    others = (runs.record(k) for k in rows.key[rows.seed == row.seed].unique() if k in finished)
    stand_ins = [own for own in others if _stands_in(own, run)]
    named = wish.defense and "combine" not in run.settings["defense"]
    asked = named or wish.key or wish.test_rows or run.format == 1
    return Choice(runs, run, name, title, stand_ins, bool(asked))


def _stands_in(other: Record, run: Record) -> bool:
    return (
        bool(other.settings["absent"])
        and other.parents["data"] == run.parents["data"]
        and other.settings["activation"] == run.settings["activation"]
        and not other.result["diverged"]
    )
