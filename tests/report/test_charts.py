import io

import numpy as np
from PIL import Image

from fedsiege.report import charts


def test_a_note_is_added_below_the_figure_and_moves_nothing_in_it():
    def pixels(note):
        panel = charts.Panel("A panel", lambda axes: axes.plot([0, 1]), height=1)
        chart = charts.Chart("A title", note, "", [panel], {"a line": {"color": "#ff0000"}})
        return np.array(Image.open(io.BytesIO(charts.files(chart, "c")["c.png"])).convert("RGB"))

    def legend_rows(picture):
        red = (picture[..., 0] > 200) & (picture[..., 1] < 100)
        return np.flatnonzero(red.any(axis=1))

    bare, noted = pixels(""), pixels("A long note. " * 20)
    assert len(noted) > len(bare) + 50
    assert abs(legend_rows(noted).mean() - legend_rows(bare).mean()) <= 1
