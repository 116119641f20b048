"""The scatter matrix hides neither an outlier nor a channel in silence."""

import numpy as np

import kennfeld as kf
from kennfeld.report.plots.data import MAX_CHANNELS, scatter_matrix


def drawn_rows(figure):
    return [set(trace["customdata"].tolist()) for trace in figure.data]


def test_of_many_rows_every_outlier_is_drawn_even_one_within_the_range_of_each_channel():
    x = np.linspace(0, 1, 50_000)
    y = x.copy()
    z = x.copy()
    y[7_001] = 0.9  # off the line, but no extreme
    z[31_337] = 1e6
    z[::7] = np.nan
    figure = scatter_matrix(kf.Dataset({"x": x, "y": y, "z": z}), ["x", "y", "z"])
    x_y, x_z, y_z = drawn_rows(figure)
    assert 7_002 in x_y
    assert 31_338 in x_z & y_z
    assert len(x_y) < 2_000
    assert "a sample of the 50,000 rows" in figure.layout["title"]["text"]


def test_few_rows_of_eight_channels_are_all_drawn():
    data = kf.Dataset({name: np.arange(30.0) for name in "abcdefgh"})
    figure = scatter_matrix(data, data.names)
    assert drawn_rows(figure) == [set(range(1, 31))] * 28
    assert "title" not in figure.layout


def test_channels_that_do_not_fit_are_named():
    data = kf.Dataset({f"<c{number}>": [1, 2] for number in range(MAX_CHANNELS + 1)})
    assert f"Not shown: &lt;c{MAX_CHANNELS}&gt;" in scatter_matrix(data, data.names).layout["title"]["text"]
