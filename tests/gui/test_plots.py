"""Drawing any data, and exploring it with the mouse."""

import numpy as np
import pytest
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import labctl
from labctl import Axis, Bars, Image, Line, Plot, Points, Tiles
from labctl.gui.plots.downsampling import MOST_POINTS, downsampled
from labctl.gui.plots.plot_view import PlotView
from labctl.gui.plots.series_artists import category_colour
from labctl.gui.theme import COLOURS, apply_theme

X = np.arange(1.0, 101)
SQUARES = Plot("Squares", [Line(X, X**2)], Axis("Frequency", "Hz"), Axis("Response", "V"))


@pytest.fixture
def view(qtbot, qapp):
    apply_theme("dark")
    qtbot.addWidget(view := PlotView())
    view.resize(800, 500)
    view.show()
    return view


def draw(view, *plots):
    view.draw(plots)
    QApplication.processEvents()
    assert len(view.charts) == len(plots), view.message.text()
    assert not view.grab().isNull()
    return view.charts[0]


def pixel(chart, x, y):
    return chart.canvas.mapFromScene(chart.box.mapViewToScene(QPointF(x, y)))


def colour_at(chart, x, y):
    image = chart.canvas.grab().toImage()
    return image.pixelColor(pixel(chart, x, y) * image.devicePixelRatio())


def ticks(ruler):
    return ruler.tickStrings(ruler.tickValues(*ruler.range, 600)[0][1])


@pytest.mark.parametrize("log", [False, True])
def test_empty_nan_and_extreme_data_draw(view, log):
    for values in ([], [np.nan] * 2, [np.inf, -np.inf], [0, 0], [-1, 1e-9], [5e-300], [1e150, 1]):
        x = np.arange(len(values))
        series = (
            Line(x, values),
            Points(x, values, "", values, values),
            Bars(["a"] * len(x), values),
            Tiles(x, x, values, "value"),
            Tiles(values, values, x, names=["<b>"]),
        )
        plots = [Plot("<i>", [one], y=Axis("", "m", log=log)) for one in series]
        chart = draw(view, *plots, Plot("", [Image([values], "value")]))
        for each in view.charts:
            each.show_cursors(True)
    assert "&lt;i&gt;" in chart.heading.text()
    assert "&lt;b&gt;" in view.charts[4].heading.text()


def test_ticks_are_readable_for_nanometres_and_for_a_narrow_resonance(view):
    line = Line([189_145.1, 189_145.6], [1e-9, 3e-9])
    chart = draw(view, Plot("", [line], Axis("f", "Hz"), Axis("Travel", "m")))
    assert (chart.axis_items["left"].labelText, chart.axis_items["bottom"].labelText) == (
        "Travel (nm)",
        "f (kHz)",
    )
    assert ticks(chart.axis_items["left"]) == ["1", "1.5", "2", "2.5", "3"]
    assert ticks(chart.axis_items["bottom"])[:2] == ["189.1451", "189.1452"]


def test_a_map_colours_each_cell_and_leaves_out_nan(view):
    x, y = (each.ravel() for each in np.meshgrid([1, 2, 10], [0, 1]))
    chart = draw(view, Plot("", [Tiles(x, y, [0, 1, 2, 3, np.nan, 5], "Q")], Axis("x"), Axis("y")))
    lowest, highest, missing = (colour_at(chart, *at) for at in ((1, 0), (7, 1), (5, 1)))
    assert (lowest.name(), highest.name()) == ("#440154", "#fde725")
    assert missing == QColor(COLOURS["panel"])
    chart = draw(view, Plot("", [Tiles(x, y, [0, 1] * 3, names=["pass", "fail"])]))
    assert colour_at(chart, 2, 0) == QColor(category_colour(1))
    QTest.mouseMove(chart.canvas.viewport(), pixel(chart, 2, 0.1))
    assert view.reading.text() == "2, 0: fail"


def test_maps_of_one_quantity_share_their_colours(view, hands):
    maps = {"cold": ([0, 1], "Q"), "warm": ([1, 2], "Q"), "other": ([0, 1], "f0")}
    view.draw_later(lambda: [Plot(k, [Tiles([0, 1], [0, 0], *v)]) for k, v in maps.items()])
    hands.until(lambda: not view.task.busy)
    cold, warm, other = view.charts
    assert colour_at(cold, 1, 0) == colour_at(warm, 0, 0) != colour_at(warm, 1, 0)
    assert colour_at(other, 1, 0) == colour_at(warm, 1, 0)
    (exported,) = labctl.figure(cold.as_seen()).axes[0].collections
    assert exported.get_clim() == (0, 2)


def test_cursors_are_clicked_and_dragged_onto_data_points(view, hands):
    chart = draw(view, SQUARES)
    hands.click(view.buttons["cursors"])
    hands.click(chart.canvas.viewport(), pixel(chart, 10, 100))
    hands.click(chart.canvas.viewport(), pixel(chart, 90, 8100))
    assert view.reading.text() == "A  10 Hz, 100 V     B  90 Hz, 8.1 kV\nΔ  80 Hz, 8 kV"
    QTest.mouseMove(chart.canvas.viewport(), pixel(chart, 10, 5000))
    hands.drag(chart.canvas.viewport(), *(pixel(chart, x, 5000) for x in (10, 15, 20)))
    assert view.reading.text().startswith("A  20 Hz, 400 V")


def test_log_axes_keep_true_values(view, hands):
    chart = draw(view, SQUARES)
    hands.click(view.buttons["x"])
    hands.click(view.buttons["y"])
    assert ticks(chart.axis_items["bottom"]) == ["1", "2", "5", "10", "20", "50", "100"]
    QTest.mouseMove(chart.canvas.viewport(), pixel(chart, 1, 2))
    assert view.reading.text() == "10 Hz, 100 V"
    assert chart.as_seen().y.log


def test_a_zoom_survives_new_data_until_show_all(view, hands):
    chart = draw(view, SQUARES)
    hands.click(view.buttons["box"])
    corners = (20, 8000), (30, 5000), (40, 2000)
    hands.drag(chart.canvas.viewport(), *(pixel(chart, *corner) for corner in corners))
    assert draw(view, SQUARES) is chart
    assert chart.as_seen().x.span == pytest.approx((20, 40), abs=2)
    hands.click(view.buttons["all"])
    assert chart.box.viewRange()[0] == pytest.approx((1, 100), abs=3)


def test_a_double_click_enlarges_one_plot(view):
    draw(view, SQUARES, SQUARES, SQUARES)
    QTest.mouseClick(canvas := view.charts[1].canvas.viewport(), Qt.MouseButton.LeftButton)
    QTest.mouseDClick(canvas, Qt.MouseButton.LeftButton)
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton)
    assert [chart.isVisible() for chart in view.charts] == [False, True, False]


def test_a_long_trace_is_thinned_without_losing_a_spike_and_zooms_to_its_samples(view, hands):
    x, y = np.arange(1e6), np.zeros(10**6)
    y[[123_456, 700_001]], y[700_002] = (-3, 7), np.nan
    chart = draw(view, Plot("", [Line(x, y)]))
    points = chart.artists[0].points
    assert len(points.x) <= MOST_POINTS
    assert (np.nanmin(points.y), np.nanmax(points.y)) == (-3, 7)
    hands.scroll(chart.canvas, 25)
    assert set(np.diff(chart.artists[0].points.x)) == {1}


def test_a_cloud_is_thinned_without_losing_an_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 10**6))
    y[5] = 40
    (kept,) = downsampled(Plot("", [Points(x, y)])).series
    assert len(kept.x) < MOST_POINTS
    assert kept.y.max() == 40


def test_plots_that_fail_say_so(view, hands):
    view.draw_later(lambda: [Plot("", [Line([1, 2], [1, 2, 3])])])
    hands.until(lambda: not view.task.busy)
    assert not view.charts
    assert "cannot be drawn" in view.message.text()


def test_plots_take_the_new_theme(view, hands):
    draw(view, SQUARES)
    apply_theme("light")
    hands.until(lambda: colour_at(view.charts[0], 13, 8700) == QColor("white"))
