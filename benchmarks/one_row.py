"""How long a loaded model takes for one row, beside gradient boosting in the same process.

    python benchmarks/one_row.py RESULTS NAME=FILE [NAME=FILE ...]

The files are CSV, with the ID as their first column.
"""

import statistics
import sys
import timeit

import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import fedsiege

named = (argument.partition("=") for argument in sys.argv[2:])
frames = {name: pd.read_csv(file, index_col=0) for name, _, file in named}
joined = pd.concat(frames.values(), axis=1, join="inner").select_dtypes("number")
row = {name: frame.loc[joined.index[:1]] for name, frame in frames.items()}
model = fedsiege.load_model(sys.argv[1])
baseline = HistGradientBoostingRegressor().fit(joined, joined.iloc[:, 0])
ours, theirs = (
    1000 * statistics.median(timeit.repeat(call, number=1, repeat=200))
    for call in (lambda: model.predict(row), lambda: baseline.predict(joined[:1]))
)
print(f"One row: ours {ours:.1f} ms, gradient boosting {theirs:.1f} ms; ratio {ours / theirs:.1f}")
