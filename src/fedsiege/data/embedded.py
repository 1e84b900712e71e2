"""The data sets that come with scikit-learn, and so need no download."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split

from fedsiege.data.arrays import Samples, Source

# The column order and the split are those of Fu et al. (2022), whose code CC-VFed builds on.
# Mean perimeter and mean area are left out.
BCW_COLUMNS = [1, *range(4, 30), 0]
SPLIT_SEED = 16


def bcw() -> Source:
    table = load_breast_cancer()
    samples = Samples(table.data[:, BCW_COLUMNS], 1 - table.target.astype(np.int64))
    rows = np.arange(len(samples.labels))
    train, test = train_test_split(rows, test_size=0.25, random_state=SPLIT_SEED)
    return Source(samples.take(train), samples.take(test), ["benign", "malignant"])


def digits() -> Source:
    table = load_digits()
    pixels = np.rint(table.images[:, None] * 255 / 16).astype(np.uint8)
    samples = Samples(pixels, table.target.astype(np.int64))
    rows = np.arange(len(samples.labels))
    train, test = train_test_split(
        rows, test_size=0.25, random_state=SPLIT_SEED, stratify=samples.labels
    )
    return Source(samples.take(train), samples.take(test), [str(digit) for digit in range(10)])
