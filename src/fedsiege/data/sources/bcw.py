"""Breast Cancer Wisconsin (Wolberg, Street and Mangasarian), which comes with scikit-learn."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from fedsiege.data.arrays import Samples, Source

# The column order and the split are those of Fu et al. (2022), whose code CC-VFed builds on.
# Mean perimeter and mean area are left out.
COLUMNS = [1, *range(4, 30), 0]
SPLIT_SEED = 16


def read(path: Path | None, downloads: Path) -> Source:
    table = load_breast_cancer()
    samples = Samples(table.data[:, COLUMNS], 1 - table.target.astype(np.int64))
    rows = np.arange(len(samples.labels))
    train, test = train_test_split(rows, test_size=0.25, random_state=SPLIT_SEED)
    return Source(samples.take(train), samples.take(test), ["benign", "malignant"])
