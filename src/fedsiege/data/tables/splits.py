"""Which rows train and which are tested: one split, a fold, or the latest rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables.labels import Labels
from fedsiege.errors import UserError
from fedsiege.settings.limits import MIN_ROWS
from fedsiege.settings.table_files import Tables

SPLIT_SEED = 16


@dataclass(frozen=True)
class Rows:
    """What a split may know of each row."""

    labels: Labels
    complete: Array
    """Whether every party has it."""
    groups: Array | None
    """Its entity, counted from 0."""
    times: Array | None


def split(rows: Rows, settings: Tables, seed: int) -> tuple[Array, Array]:
    """The training rows and the test rows, each in order."""
    if rows.times is not None:
        train, test = _latest(rows.times, rows.groups, settings)
    elif settings.folds or rows.groups is not None or not rows.labels.classes:
        count = settings.folds or round(1 / settings.test_share)
        tested = deal(rows, count, seed // count) == seed % count
        train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
    else:
        return _by_class(rows.labels.codes, settings.test_share)
    for name, own in (("training", train), ("test", test)):
        if len(np.unique(rows.labels.codes[own])) < 2:
            cure = (
                "Use fewer folds (--folds), or more rows." if settings.folds else "Use more rows."
            )
            within = f' with each "{settings.group_by}" kept whole' * bool(settings.group_by)
            raise UserError(
                f'Once the rows are split{within}, "{settings.label}" does not vary among the '
                f"{len(own):,} {name} rows. {cure}"
            )
    return train, test


def deal(rows: Rows, folds: int, shuffle: int) -> Array:
    """Each row's fold. Entities are sorted by class and by coverage, and dealt out like cards.

    Where each row is its own entity, up to `folds - 1` rows of the commonest class are in no fold.
    All folds so have one size, which lets their runs train as one.
    """
    labels, count = rows.labels, len(rows.complete)
    rarity: Array = np.zeros(count)
    if labels.classes:
        rarity = np.bincount(labels.codes).argsort(kind="stable").argsort()[labels.codes]
    groups = np.arange(count) if rows.groups is None else rows.groups
    each = pd.DataFrame({"rarity": rarity, "complete": rows.complete}).groupby(groups).mean()
    chance = np.random.RandomState(SPLIT_SEED + shuffle).permutation(len(each))
    fold = np.empty(len(each), int)
    order = np.lexsort([chance, each.complete.to_numpy(), each.rarity.to_numpy()])
    fold[order] = np.arange(len(each)) % folds
    if rows.groups is None:
        fold[order[count - count % folds :]] = -1
    return fold[groups]


def _by_class(codes: Array, share: float) -> tuple[Array, Array]:
    """Stratified, with every class on both sides."""
    from sklearn.model_selection import train_test_split

    train, test = [], []
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        size = max(1, round(share * len(rows)))
        kept, held = train_test_split(rows, test_size=size, random_state=SPLIT_SEED + code)
        train.append(kept)
        test.append(held)
    return np.sort(np.concatenate(train)), np.sort(np.concatenate(test))


def _latest(times: Array, groups: Array | None, settings: Tables) -> tuple[Array, Array]:
    """Rows of one moment stay together. A tested entity's earlier rows do not train."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) == 1:
        raise UserError(f'time: every row has the same "{settings.time}". Name another column.')
    later = 1 - np.cumsum(counts)[:-1] / len(times)
    tested = times >= moments[1 + np.abs(later - settings.test_share).argmin()]
    trained = ~tested if groups is None else ~np.isin(groups, groups[tested])
    if trained.sum() < MIN_ROWS * (1 - settings.test_share):
        others = f' with another "{settings.group_by}"' * (groups is not None)
        cure = "Remove group_by (--group)." if others else "Use more rows."
        raise UserError(
            f"time: only {trained.sum()} rows{others} come before the tested ones, which is too "
            f"few to train on. {cure}"
        )
    return np.flatnonzero(trained), np.flatnonzero(tested)
