"""A day at the bench, in the order of docs/tutorial.md. Each part also stands by itself."""

import csv
import shlex
import threading
from pathlib import Path

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QDesktopServices, QImage
from qtpy.QtWidgets import QApplication, QDialog

import labctl


def click_row(user, table, row, modifier=Qt.KeyboardModifier.NoModifier):
    user.click(table.viewport(), table.visualRect(table.model().index(row, 1)).center(), modifier)
    user.settle()


def click_tab(user, tabs, number):
    user.click(tabs.tabBar(), tabs.tabBar().tabRect(number).center())
    user.settle()


def add_axis(user, name, spacing, **texts):
    user.click(user.launcher.scan.add)
    axis = user.launcher.scan.axes[-1]
    user.until(axis.isVisible)
    user.type(axis.name, name)
    user.type(axis.spacing, spacing)
    for part, text in texts.items():
        user.type(getattr(axis, part), text)
    user.settle()


def test_set_by_hand_and_watch_the_scope(user):
    page = user.window.bench
    user.go_to("Bench")
    user.until(lambda: user.reading("pressure") != "–")
    assert {lamp.text() for lamp in page.instruments.lamps.values()} == {"●"}
    for quantity, text in {"pressure": "1 mbar", "temperature": "30 degC", "bias": "30 V"}.items():
        user.type(page.manual_controls.knobs[quantity].entry, text)
        user.click(page.manual_controls.knobs[quantity].set)
        user.until(lambda said=f"Holding {quantity} {text}.": user.status() == said)
    assert (user.reading("bias"), user.reading("temperature")[:3]) == ("30 V", "303")
    assert list(page.manual_controls.knobs) == ["bias", "pressure", "temperature", "angle"]

    user.type(page.scope_controls.form.editors["vac"], "100 mV")
    user.click(page.scope_controls.start)
    user.until(lambda: page.scope.charts)
    (spectrum,) = page.scope.charts[1].plot.series
    assert spectrum.x[np.argmax(spectrum.y)] == pytest.approx(189_146, abs=100)
    assert user.reading("drive") == "100 mV"
    click_tab(user, page.views, 1)
    user.until(lambda: page.trends.charts and page.trends.charts[0].plot.series[0].y[-1] == 30)

    user.click(user.window.toolbar.outputs_off)
    user.until(lambda: user.status() == "Outputs are off.")
    user.until(lambda: (user.reading("drive"), user.reading("bias")) == ("0 V", "0 V"))
    assert not page.scope_controls.stop.isEnabled()


def test_find_the_resonance_carry_it_on_and_copy_the_run(user):
    page, outlook = user.window.experiment, user.launcher.run_preview
    found = user.run("identify", vdc="25 V", sample="A1")
    user.click_item(page.next_steps.targets, "sweep")
    user.settle()
    user.enter(points=21, vac="50 mV")
    user.until(lambda: not outlook.busy)
    assert user.launcher.options.editors["twin"].isVisible()
    assert "25.05 V" in outlook.figures["peak voltage"].text()
    assert outlook.figures["disk space"].text().endswith("B")
    sweep = user.finish(user.start())
    assert (sweep.parameters["vdc"], sweep.options["twin"]) == (25, str(found.path))
    assert sweep.results["f0"] == pytest.approx(found.results["f0"], abs=30)

    user.pick(page.next_steps.copy.menu(), "Copy as a")
    words = shlex.split(QApplication.clipboard().text(), posix=False)
    assert words[:3] == ["labctl", "run", "sweep"]
    assert words[words.index("--seed") + 1] == str(sweep.seed)
    user.pick(page.next_steps.copy.menu(), "Copy as Python")
    exec(QApplication.clipboard().text(), script := {})
    again = script["run"]
    assert (again.parameters, again.options, again.seed) == (
        sweep.parameters,
        sweep.options,
        sweep.seed,
    )


def test_scan_stop_resume_and_replay(user):
    launcher, runs = user.launcher, user.window.runs
    user.fill("sweep", realtime=True, points=21, vac="50 mV", direction="up")
    click_tab(user, launcher.tabs, 1)
    add_axis(user, "bias", "even steps", low="2 V", high="70 V", count=2)
    assert "bias limit of 60 V" in launcher.scan.error_label.text()
    user.type(launcher.scan.axes[0].high, "4 V")
    add_axis(user, "vac", "a list", items="400 mV, 500 mV")
    assert not launcher.form.editors["vdc"].isEnabled()
    job = user.start()
    user.until(lambda: user.window.toolbar.bar.value() > 0 and user.window.experiment.plots.charts)
    user.click(user.window.toolbar.stop)
    assert user.finish(job).status == "aborted"

    click_tab(user, launcher.tabs, 0)
    user.enter(realtime=False)
    user.go_to("Runs")
    click_row(user, runs.browser.table, 0)
    scan = user.finish(user.start(runs.resume))
    assert (scan.path, scan.status) == (job.path, "finished")
    assert scan.read("scan")["bias"].tolist() == [2, 2, 4, 4]
    (tiles,) = user.window.experiment.plots.charts[0].plot.series
    assert isinstance(tiles, labctl.Tiles)

    user.go_to("Runs")
    user.click(runs.replay)
    user.settle()
    dialog = runs.findChild(QDialog)
    user.type(dialog.form.editors["points"], 31)
    user.click(dialog.confirm)
    user.settle()
    assert "what is played" in dialog.form.error_labels["points"].text()
    user.type(dialog.form.editors["points"], 21)
    assert user.finish(user.start(dialog.confirm)).results == scan.results

    user.fill("sweep")
    user.go_to("Runs")
    click_row(user, runs.browser.table, 1)
    user.click(runs.load)
    user.settle()
    assert launcher.settings()["scan"] == {"bias": "2 V:4 V:2", "vac": "400 mV, 500 mV"}


def test_queue_for_the_night_restart_and_run_it(open_window):
    user = open_window()
    for name, fields in (
        ("identify", {}),
        ("ringdown", {"nominal_f0": "150 kHz"}),
        ("fit-sweep", {"file": "gone.csv"}),
    ):
        user.fill(name, **fields)
        user.click(user.launcher.enqueue)
    user.go_to("Queue (3)")
    page = user.window.queue
    assert page.table.total.text().startswith("3 waiting")
    click_row(user, page.table, 1)
    user.click(page.carry)
    click_row(user, page.table, 2)
    for _ in range(2):
        user.click(page.up)
        QApplication.processEvents()
    user.click(page.save_plan)
    user.name_file("night")
    planned = [(run.experiment, run.carry) for run in labctl.RunQueue().add_plan("night.toml").runs]
    assert planned == [("fit-sweep", False), ("identify", False), ("ringdown", True)]
    assert user.window.close()

    user = open_window()
    page = user.window.queue
    user.go_to("Queue (3)")
    assert not user.session.live
    user.click(page.start)
    user.until(lambda: user.status() == "The queue has ended: 1 failed, 2 waiting.")
    assert "gone.csv" in user.error()
    click_row(user, page.table, 0)
    user.click(page.again)
    user.type(page.stop_on_failure, False)
    user.click(page.start)
    user.until(lambda: user.status() == "The queue has ended: 1 failed, 2 finished.")
    found, carried = (labctl.load(run.path) for run in page.queue.runs[1:])
    assert carried.options["nominal_f0"] == pytest.approx(found.results["f0"])
    click_row(user, page.table, 2)
    user.click(page.show_run)
    user.settle()
    assert [run.experiment for run in user.window.runs.runs] == ["ringdown"]

    user.drop(user.window, Path("night.toml"))
    user.until(lambda: len(page.table.records) == 6)
    Path("other.toml").write_text('bench = "real.toml"\n[[run]]\nexperiment = "sweep"')
    user.drop(user.window, Path("other.toml"))
    user.until(lambda: "for another bench" in user.error())


def test_browse_overlay_zoom_and_export(user, monkeypatch):
    for vac, sample, note in (("50 mV", "A1", ""), ("80 mV", "A1", "<b>baked"), ("80 mV", "B", "")):
        user.run("sweep", points=21, vac=vac, sample=sample, note=note)
    user.go_to("Runs")
    page, browser, view = user.window.runs, user.window.runs.browser, user.window.runs.viewer.plots
    user.type(browser.period, "Today")
    user.type(browser.search, "BAKED")
    user.settle()
    assert [run.note for run in browser.table.records] == ["<b>baked"]
    user.type(browser.search, "")
    user.type(browser.sample, "A1")
    user.settle()
    click_row(user, browser.table, 0)
    click_row(user, browser.table, 1, Qt.KeyboardModifier.ControlModifier)
    assert [line.label for line in view.charts[0].plot.series] == ["vac 80 mV", "vac 50 mV"]
    assert page.details["Results"].texts["f0"].count("Hz") == 2

    for suffix in ("png", "svg", "csv"):
        user.pick(view.exports, suffix.upper())
        user.name_file(Path(f"both.{suffix}").absolute())
    assert not QImage("both.png").isNull()
    assert b"<svg" in Path("both.svg").read_bytes()
    heading, *rows = csv.reader(Path("both.csv").read_text("utf-8").splitlines())
    assert (heading[0], rows[0][-1]) == ("vac 80 mV: Frequency (Hz)", "simulated")

    click_row(user, browser.table, 1)
    monkeypatch.setattr(QDesktopServices, "openUrl", (opened := []).append)
    user.click(page.next_steps.report)
    user.name_file("report")
    assert "A1" in Path(opened[0].toLocalFile()).read_text("utf-8")

    user.type(page.viewer.source, "envelope: amplitude")
    user.settle()
    (chart,) = view.charts
    assert np.diff(chart.plot.series[0].x).max() > 1e-4
    user.scroll(chart.canvas, 9)
    user.settle()
    assert np.median(np.diff(chart.plot.series[0].x)) == pytest.approx(50e-6)
    user.type(page.viewer.source, "the experiment's plots")
    user.type(browser.sample, "Any sample")


def test_a_long_export_is_cancelled_and_leaves_no_file(user, monkeypatch):
    run, exports, cancelled = user.run("loopback"), user.window.exports, threading.Event()
    chunks = labctl.Run.chunks
    monkeypatch.setattr(labctl.Run, "chunks", lambda *given: cancelled.wait(60) and chunks(*given))
    user.click(user.window.experiment.next_steps.table)
    user.name_file("table", wait=False)
    assert not user.window.close()
    user.click(exports.cancel)
    cancelled.set()
    user.until(exports.isHidden)
    assert list(run.path.parent.iterdir()) == [run.path]
    user.click(user.window.experiment.next_steps.table)
    user.name_file("table")
    assert (run.path.parent / "table.csv").stat().st_size


def test_drop_a_colleagues_file_to_fit_it(user):
    frequency = np.linspace(31.9, 32.1, 201)
    amplitude = np.abs(1 / (1 + 2j * 900 * (frequency / 32 - 1)))
    amplitude += np.random.default_rng(0).normal(0, 1e-3, 201)
    rows = (f"{f:.4f};{a:.5f}".replace(".", ",") for f, a in zip(frequency, amplitude, strict=True))
    Path("theirs.csv").write_text("\n".join(["Frequenz (kHz);Amplitude (V)", *rows]))
    user.fill("sweep", sample="mine")
    user.go_to("Bench")
    user.session.status_changed.emit("", "")
    user.drop(user.window, Path("theirs.csv"))
    user.until(lambda: user.status().startswith("Finished"))
    user.settle()
    page = user.window.experiment
    assert page.isVisible()
    assert page.next_steps.run.results["q"] == pytest.approx(900, rel=0.02)
    assert (page.plots.simulated, page.next_steps.run.sample) == (False, "")

    designs = np.random.default_rng(0).random((30, 2))
    np.savetxt("designs.csv", designs, delimiter=",", header="width,frequency", comments="")
    user.fill("optimize-design")
    user.drop(user.window, Path("designs.csv"))
    user.settle()
    assert (user.launcher.name, user.session.busy) == ("optimize-design", False)
    assert user.launcher.settings()["file"].endswith("designs.csv")

    Path("notes.txt").write_text("Nothing to fit.")
    user.press("Ctrl+O")
    user.name_file(Path("notes.txt").absolute())
    assert "notes.txt" in user.error()
