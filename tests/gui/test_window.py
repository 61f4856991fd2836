"""The window, worked with real clicks and keys."""

import sys

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt

import labctl
from labctl import Axis, Bars, Image, Line, Plot, Points
from labctl.gui import system
from labctl.gui.plot_view import PlotView
from labctl.gui.theme import apply_theme
from labctl.gui.window import Window


class User:
    def __init__(self, qtbot, window):
        self.qtbot, self.window = qtbot, window

    def click(self, widget, **where):
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, **where)

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=120_000)

    def fill(self, experiment, realtime=False, **fields):
        launcher = self.window.launcher
        item = launcher.list.findItems(experiment, Qt.MatchFlag.MatchExactly)[0]
        self.click(launcher.list.viewport(), pos=launcher.list.visualItemRect(item).center())
        launcher.options.editors["realtime"].setChecked(realtime)
        for name, text in fields.items():
            editor = (launcher.form.editors | launcher.options.editors)[name]
            editor.selectAll()
            self.qtbot.keyClicks(editor, text)

    def start(self):
        self.click(self.window.toolbar.start)
        return self.window.job

    def finish(self, job):
        self.until(lambda: self.window.job is None)
        return labctl.load(job.path)

    def status(self):
        return self.window.toolbar.status.text()


@pytest.fixture
def open_window(qtbot, qapp):
    apply_theme(qapp)
    windows = []

    def opened(bench_file=None):
        windows.append(window := Window(bench_file))
        qtbot.addWidget(window)
        window.show()
        return User(qtbot, window)

    yield opened
    for window in windows:
        window.bench.close()


@pytest.fixture
def user(open_window):
    return open_window()


def test_every_experiment_runs_from_its_form(user):
    window = user.window
    for name, fields, result, charts in (
        ("sweep", {"points": "61", "vac": "400 mV"}, "f0", 5),
        ("identify", {}, "q", 4),
        ("q-vs-pressure", {"points": "3"}, "damping_pressure", 2),
        ("digits", {"count": "30"}, "accuracy", 4),
        ("accelerometer-test", {"parts": "12"}, "coverage", 6),
    ):
        user.fill(name, sample="<b>A", **fields)
        run = user.finish(user.start())
        assert (run.experiment, run.status, run.sample) == (name, "finished", "<b>A")
        assert user.status() == f"Finished. Saved as {run.path.name}"
        assert window.results.values[result].text()[0].isdigit()
        assert len(window.plots.charts) == charts
        assert window.toolbar.bar.value() == window.toolbar.bar.maximum()
        assert window.scope.volts.any()
        assert window.instruments.readings["bias"].text() == "0 V"


def test_a_bad_field_is_marked_at_once_and_nothing_starts(user):
    user.fill("sweep", vac="7 V")
    editor = user.window.launcher.form.editors["vac"]
    assert editor.property("tone") == "danger"
    assert user.start() is None
    assert "drive limit of 5 V" in user.status()
    user.fill("sweep", vac="1 V")
    assert editor.property("tone") == ""


def test_pause_continue_and_stop(user, assert_ends_safe):
    toolbar = user.window.toolbar
    user.fill("sweep", realtime=True, vdc="5")
    job = user.start()
    user.until(lambda: "left" in toolbar.count.text())
    user.click(toolbar.pause)
    user.until(lambda: user.status().startswith("Paused"))
    assert user.window.instruments.readings["drive"].text() == "0 V"
    done = toolbar.bar.value()
    user.click(toolbar.pause)
    user.until(lambda: toolbar.bar.value() > done + 2)
    user.click(toolbar.stop)
    run = user.finish(job)
    assert run.status == "aborted"
    assert_ends_safe(run)


def test_outputs_off_works_with_and_without_a_run(user, assert_ends_safe):
    window = user.window
    user.click(window.toolbar.outputs_off)
    user.until(lambda: user.status() == "Outputs are off.")
    user.fill("sweep", realtime=True, vdc="5")
    job = user.start()
    user.until(lambda: window.plots.charts)
    user.click(window.toolbar.outputs_off)
    assert_ends_safe(user.finish(job))
    user.until(lambda: user.status() == "Outputs are off.")


def test_closing_during_a_run_waits_for_the_safe_state(user, assert_ends_safe):
    user.fill("sweep", realtime=True, vdc="5")
    job = user.start()
    user.until(lambda: user.window.plots.charts)
    assert not user.window.close()
    user.until(lambda: not user.window.isVisible())
    assert_ends_safe(labctl.load(job.path))


def test_a_stopped_run_is_resumed_and_replayed(user):
    window = user.window
    user.fill("sweep", realtime=True, vdc="5", points="61")
    job = user.start()
    user.until(lambda: window.plots.charts)
    user.click(window.toolbar.stop)
    assert user.finish(job).status == "aborted"
    user.fill("digits")
    user.click(window.launcher.resume)
    window.dialog.accept()
    resumed = user.finish(window.job)
    assert (resumed.path, resumed.status, resumed.streams["points"].rows) == (
        job.path,
        "finished",
        122,
    )
    user.click(window.launcher.replay)
    window.dialog.accept()
    form = window.dialog.form
    form.editors["vac"].setText("1 V")
    user.click(window.dialog.confirm)
    assert (window.job, form.editors["vac"].property("tone")) == (None, "danger")
    form.editors["vac"].setText("500 mV")
    user.click(window.dialog.confirm)
    assert user.finish(window.job).results == resumed.results


def test_a_manual_instrument_prompts_inside_the_window(open_window, bench_file):
    user = open_window(bench_file(manual=["pressure_gauge"]))
    user.fill("sweep", points="11")
    job, prompt = user.start(), user.window.prompt
    user.until(prompt.isVisible)
    assert "Type the pressure" in prompt.question.text()
    user.qtbot.keyClicks(prompt.reply, "1 mbar")
    user.click(prompt.confirm)
    assert {"kind": "answer", "text": "1 mbar"} in [
        {key: entry.get(key) for key in ("kind", "text")} for entry in user.finish(job).journal()
    ]


def test_the_window_stays_until_a_manual_output_is_confirmed_off(open_window, bench_file):
    user = open_window(bench_file(manual=["bias"]))
    window = user.window
    user.fill("sweep", points="11")
    job = user.start()
    user.until(window.prompt.isVisible)
    user.click(window.prompt.confirm)
    user.finish(job)
    user.click(window.toolbar.outputs_off)
    user.until(lambda: "by hand" in user.status())
    assert not window.close()
    user.click(window.chores.confirm)
    assert window.close()


def test_empty_and_nan_data_draw(qtbot):
    view = PlotView()
    qtbot.addWidget(view)
    view.resize(600, 400)
    view.show()
    for values in ([], [np.nan, np.nan], [1e-9, 2e-9]):
        x = np.arange(len(values))
        series = (
            Line(x, values),
            Points(x, values, "", values, values),
            Bars(["a"] * len(x), values),
        )
        plots = [Plot("<i>", [one], y=Axis("", "m")) for one in (*series, Image([values]))]
        view.draw(plots)
        assert not view.grab().isNull()
    assert view.charts[0].drawn[0][0].yData.tolist() == [1e-9, 2e-9]
    assert "&lt;i&gt;" in view.charts[0].heading.text()


def test_a_missing_qt_library_names_its_package(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setattr(system, "_loads", lambda name: "cursor" not in name)
    with pytest.raises(labctl.LabctlError, match=r"apt install libxcb-cursor0$"):
        system.check_system()


def test_a_drawn_digit_gets_the_beams_answer(user):
    window, pad = user.window, user.window.prompt.pad
    user.fill("digits", count="100")
    readout = user.finish(user.start()).path
    user.fill("classify", readout=str(readout))
    window.launcher.form.editors["draw"].setChecked(True)
    job = user.start()
    user.until(pad.isVisible)
    angles = np.linspace(0, 2 * np.pi, 30)
    ring = [QPoint(round(84 + 40 * np.cos(a)), round(84 + 60 * np.sin(a))) for a in angles]
    user.qtbot.mousePress(pad, Qt.MouseButton.LeftButton, pos=ring[0])
    for point in ring:
        user.qtbot.mouseMove(pad, point)
    user.qtbot.mouseRelease(pad, Qt.MouseButton.LeftButton)
    user.click(window.prompt.confirm)
    user.until(lambda: pad.isVisible() and "prediction" in window.results.values)
    assert window.results.values["prediction"].text() == "0"
    user.click(window.prompt.confirm)
    assert user.finish(job).status == "finished"
