"""Which model answers a row that some party lacks."""

import numpy as np

from fedsiege.data.arrays import Array

NOBODY = -1


def route(known: Array, uses: Array) -> Array:
    """For each row, the first of the models with the most parties that all have it, or `NOBODY`.

    `known` is [row, party], and `uses` is [model, party].
    """
    chosen = np.full(len(known), NOBODY)
    for model in np.argsort(-uses.sum(axis=1), kind="stable"):
        chosen[(chosen == NOBODY) & known[:, uses[model]].all(axis=1)] = model
    return chosen
