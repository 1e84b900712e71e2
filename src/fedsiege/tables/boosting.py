"""Gradient boosting on the joined features: a second opinion beside the split network."""

import numpy as np

from fedsiege.data.arrays import Array
from fedsiege.tables.encoder import Encoder

MOST_ROWS = 100_000
"""It trains on an evenly spaced sample of a longer table."""
LARGE_ROWS = 5_000
"""From here on, its trees are more and larger."""
MANY_CATEGORIES = 10
FOLDS = 5
LEAST_PROBABILITY = 1e-12


def features(train: Array, labels: Array, test: Array, party: Encoder) -> tuple[Array, Array]:
    """One party's features, with each column of many categories target-encoded.

    A tree cannot split on an indicator of a few rows. Only this baseline encodes with labels.
    """
    from sklearn.preprocessing import TargetEncoder

    places = zip(party.columns, party.slices(), strict=True)
    wide = [(column, at) for column, at in places if len(column.categories) > MANY_CATEGORIES]
    if not wide:
        return train, test
    kept = np.ones(train.shape[1], bool)
    for _, at in wide:
        kept[at] = False
    fitted, tested = (
        np.column_stack([(rows[:, at] + column.mean).argmax(axis=1) for column, at in wide])
        for rows in (train, test)
    )
    targets = [labels] if labels.dtype.kind == "f" else [labels == c for c in np.unique(labels)[1:]]
    folds, encoder = np.arange(len(train)) % FOLDS, TargetEncoder(target_type="continuous")
    trained, held = [train[:, kept]], [test[:, kept]]
    for target in (values.astype(float) for values in targets):
        means = np.empty(fitted.shape)
        for fold in range(FOLDS):  # so that no row sees its own label
            inside = folds == fold
            means[inside] = encoder.fit(fitted[~inside], target[~inside]).transform(fitted[inside])
        trained.append(means)
        held.append(encoder.fit(fitted, target).transform(tested))
    return np.hstack(trained), np.hstack(held)


def boosted(train: Array, labels: Array, test: Array, classes: int) -> Array:
    """Log-probabilities [row, class], or without classes the numbers, [row, 1]."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    trees, leaves = (100, 16) if len(train) >= LARGE_ROWS else (40, 6)
    model = kind(
        max_iter=trees,
        max_leaf_nodes=leaves,
        min_samples_leaf=min(20, len(train) // 10),
        max_bins=63,
        l2_regularization=1.0,
        early_stopping=False,
        random_state=0,
    )
    step = -(-len(train) // MOST_ROWS)
    with threadpool_limits(1):
        model.fit(train[::step], labels[::step])
        if not classes:
            return np.asarray(model.predict(test))[:, None]
        probabilities = np.zeros((len(test), classes))
        probabilities[:, model.classes_] = model.predict_proba(test)
    return np.asarray(np.log(probabilities.clip(min=LEAST_PROBABILITY)))


def constant_baseline(labels: Array, rows: int, classes: int) -> Array:
    """The same from no feature at all: each class's share, or the mean."""
    if not classes:
        return np.full((rows, 1), labels.mean())
    shares = np.bincount(labels, minlength=classes) / len(labels)
    return np.tile(np.log(shares.clip(min=LEAST_PROBABILITY)), (rows, 1))
