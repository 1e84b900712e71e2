"""8 x 8 handwritten digits (Alpaydin and Kaynak), which come with scikit-learn."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fedsiege.data.arrays import Samples, Source

SPLIT_SEED = 16


def read(path: Path | None, downloads: Path) -> Source:
    table = load_digits()
    pixels = np.rint(table.images[:, None] * 255 / 16).astype(np.uint8)
    samples = Samples(pixels, table.target.astype(np.int64))
    rows = np.arange(len(samples.labels))
    train, test = train_test_split(
        rows, test_size=0.25, random_state=SPLIT_SEED, stratify=samples.labels
    )
    return Source(samples.take(train), samples.take(test), [str(digit) for digit in range(10)])
