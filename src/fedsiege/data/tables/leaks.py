"""Finds columns that nearly give the label away."""

import numpy as np
import pandas as pd

from fedsiege.data.arrays import Array
from fedsiege.data.tables.labels import Labels

GIVES_AWAY = 0.94
"""A balanced accuracy, or an R² of the label's ranks, that one honest column seldom reaches."""
ROWS_PER_CLASS = 1000
FEWEST_TESTED = 20
PRESENCE = "whether it has a row"
"""Stands for a column, where a party's list of rows is what tells."""


class LeakTest:
    """A small tree learns the label from one column on half of the rows, and meets the rest."""

    def __init__(self, labels: Labels) -> None:
        self._classes = len(labels.classes)
        codes = pd.Series(labels.codes).sample(frac=1, random_state=0)
        place = codes.groupby(codes if self._classes else codes.notna()).cumcount()
        place = place[place < ROWS_PER_CLASS]
        self._fitted, self._tested = (place.index[place % 2 == half] for half in (0, 1))
        self._labels = labels.codes if self._classes else codes.rank().sort_index().to_numpy()

    def score(self, features: Array) -> float:
        """From one column's features, [row, feature]."""
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        truth = self._labels[self._tested]
        if len(truth) < FEWEST_TESTED or len(set(truth)) < 2:
            return 0.0
        if self._classes:
            leaves = 2 * self._classes
            tree = DecisionTreeClassifier(max_leaf_nodes=leaves, class_weight="balanced")
        else:
            tree = DecisionTreeRegressor(max_leaf_nodes=16)
        tree.set_params(random_state=0).fit(features[self._fitted], self._labels[self._fitted])
        guess = tree.predict(features[self._tested])
        if self._classes:
            return float(np.mean([(guess[truth == own] == own).mean() for own in set(truth)]))
        return float(1 - np.square(guess - truth).mean() / truth.var())


def named(column: str) -> str:
    return column if column == PRESENCE else f'"{column}"'
