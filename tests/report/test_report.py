import base64
import csv
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import labctl
from labctl import Axis, Bars, Image, Line, Plot, Points, Tiles
from labctl.cli import main

HOSTILE = '</td></pre><script>alert("x")</script> $\\frac$ &amp;'
NAN = [np.nan, np.inf]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_a_report_is_whole_marked_and_keeps_text_as_text(bench):
    run = bench.run("amplitude-sweep", points=4, vac="70 mV", sample=HOSTILE, note=HOSTILE)
    for status in ("0", "2"):
        with pytest.raises(SystemExit, match=status):
            main(["report", str(run.path), "--out", "page.html"])
    page = Page(Path("page.html").read_text("utf-8"))
    assert "script" not in dict(page.tags)
    assert page.texts.count(HOSTILE) == 2
    for words in ("SIMULATED DATA", "70 mV", str(run.seed), run.bench, "bench_time"):
        assert any(words in text for text in page.texts)
    links = [attrs.get("src") or attrs.get("href") for _, attrs in page.tags]
    pictures = [link.removeprefix("data:image/svg+xml;base64,") for link in links if link]
    assert len(pictures) == len(run.plots()) == 2
    assert all(b"SIMULATED DATA" in base64.b64decode(picture) for picture in pictures)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("values", [[], NAN, [0.0], [-1e-30, 9.9e37]], ids=str)
def test_awkward_data_plots(values, log):
    series = [
        Line(values, values, HOSTILE),
        Points(values, values, "_p", values, values),
        Bars([HOSTILE] * len(values), values),
        *[Image([values])] * (not log),
        Tiles(values, values, values),
    ]
    axis = Axis(HOSTILE, "m", (np.nan, 1), log)
    figure = labctl.figure(Plot(HOSTILE, series, axis, axis))
    figure.draw_without_rendering()
    said = [text.get_text() for text in figure.axes[0].texts]
    assert said == ["No data"] * (not np.isfinite(values).any())


def test_nanometres_fill_the_picture_and_are_exported_in_si():
    series = [Line([1, 2, 3], [1e-9, np.nan, 3e-9], "=cmd"), Points([5], [2e-9], "", [0], [4e-9])]
    plot = Plot("Travel", series, Axis("Bias", "V"), Axis("Travel", "m"))
    (axes,) = labctl.figure(plot).axes
    assert (axes.get_ylabel(), axes.get_ylim()) == ("Travel (nm)", pytest.approx((-0.2, 4.2)))
    assert PIL.Image.open(labctl.export_plot(plot, "a.PNG")).size == (1280, 840)
    with labctl.export_plot(plot, "a.csv", simulated=True).open(newline="") as file:
        head, *rows = csv.reader(file)
    assert head[:4] == ["'=cmd: Bias (V)", "'=cmd: Travel (m)", "2: Bias (V)", "2: Travel (m)"]
    assert rows[0] == ["1", "1e-09", "5", "2e-09", "0", "4e-09", "simulated"]
    assert rows[2] == ["3", "3e-09", "", "", "", "", "simulated"]
    for name, cause in (("a.csv", "never overwritten"), ("a.jpg", "should end in")):
        with pytest.raises(labctl.InputError, match=cause):
            labctl.export_plot(plot, name)


def test_a_maps_cells_lie_around_their_points():
    tiles = Tiles([1, 10, 100, 1], [5, 5, 5, 7], [0, 1, np.nan, 1], names=["bad", "good"])
    plot = Plot("Map", [tiles], Axis(log=True))
    (mesh,) = labctl.figure(plot).axes[0].collections
    assert mesh.get_array().tolist() == [[0, 1, None], [1, None, None]]
    np.testing.assert_allclose(mesh.get_coordinates()[0, :, 0], 10 ** np.arange(-0.5, 3))
    assert mesh.get_coordinates()[:, 0, 1].tolist() == [4, 6, 8]
    assert labctl.export_plot(plot, "a.csv").read_text().splitlines()[2:4] == [
        "10,5,good",
        "100,5,",
    ]
