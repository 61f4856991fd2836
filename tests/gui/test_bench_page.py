"""Choosing, editing and connecting a bench, and what the window remembers of it."""

from pathlib import Path

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QSplitter

from labctl.gui.theme import theme_in_use


def rewrite(user, old, new):
    text = user.window.bench.editor.text
    text.moveCursor(text.textCursor().MoveOperation.Start)
    assert text.find(old)
    QTest.keyClicks(text, new)
    user.settle()


def test_a_value_beyond_the_limits_is_marked_and_cannot_be_sent(user):
    user.go_to("Bench")
    knob = user.window.bench.manual_controls.knobs["bias"]
    assert knob.entry.placeholderText() == "-60 V to 60 V"
    user.type(knob.entry, "61")
    QTest.keyClick(knob.entry, Qt.Key.Key_Return)
    assert "bias limit of 60 V" in knob.error_label.text()
    assert not user.session.live


def test_a_bench_is_edited_checked_saved_and_used(open_window):
    user = open_window()
    page, editor = user.window.bench, user.window.bench.editor
    user.go_to("Bench")
    user.click(page.chooser.edit)
    rewrite(user, 'bias = "60 V"', 'bias = "40 Hz"')
    assert "limits.bias" in editor.check_result.text()
    assert not user.window.close()
    rewrite(user, "40 Hz", "40 V")
    user.click(editor.save)
    user.name_file("mine")
    user.until(lambda: user.session.bench.file.path and user.session.connected)
    assert 'bias = "40 V"' in Path("mine.toml").read_text("utf-8")
    assert page.manual_controls.knobs["bias"].entry.placeholderText() == "-40 V to 40 V"

    user.click(page.chooser.edit)
    user.settle()
    Path("mine.toml").write_text("a colleague's")
    rewrite(user, "40 V", "50 V")
    user.click(editor.save)
    assert Path("mine.toml").read_text() == "a colleague's"
    user.click(editor.discard)
    user.drop(user.window, Path("mine.toml"))
    user.until(editor.isVisible)
    assert "not open" in user.status()
    assert user.session.bench.file.setups["beam"].limits.bias == 40


def test_a_restart_remembers_everything_and_switches_nothing_on(open_window, emulate):
    emulation = emulate("bias", "daq")
    user = open_window(emulation.path)
    user.fill("sweep", vdc="12 V", sample="A7", seed=3, allow_pull_in=True)
    theme = theme_in_use()
    user.press("Ctrl+T")
    user.window.findChild(QSplitter, "experiment").setSizes([400, 600, 340])
    user.go_to("Bench")
    knob = user.window.bench.manual_controls.knobs["bias"]
    user.type(knob.entry, "2 V")
    user.click(knob.set)
    user.until(lambda: user.status() == "Holding bias 2 V.")
    assert not user.window.close()
    user.until(lambda: not user.window.isVisible())
    assert emulation.levels("bias")[-1] == 0
    emulation.history.clear()

    user = open_window()
    assert Path(user.session.bench.file.path) == emulation.path
    assert (user.launcher.name, user.launcher.settings()) == (
        "sweep",
        {"vdc": "12 V", "sample": "A7"},
    )
    assert theme_in_use() != theme
    user.go_to("Experiment")
    assert user.launcher.width() == pytest.approx(400, abs=15)
    assert user.start() is None
    assert "not connected" in user.error()
    user.go_to("Bench")
    user.click(user.window.bench.chooser.connection)
    user.until(lambda: user.status() == "Ready")
    assert [lamp.text() for lamp in user.window.bench.instruments.lamps.values()] == ["●", "●"]
    assert not any(change.level for change in emulation.history)


def test_a_damaged_memory_is_passed_over(open_window, tmp_path):
    (tmp_path / "state").mkdir()
    lines = (
        'bench="\\"gone.toml\\""',
        "theme=7",
        "geometry=\\0",
        'forms="{\\"\\": {\\"identify\\": 3}}"',
    )
    (tmp_path / "state/window.ini").write_text("\n".join(["[General]", *lines]))
    user = open_window()
    assert (user.launcher.name, user.launcher.settings()) == ("identify", {})
    assert user.session.bench.file.simulated


def test_every_page_fits_a_small_laptop(user):
    user.press("Ctrl+L")
    size = user.window.minimumSizeHint()
    assert size.width() <= 1280
    assert size.height() <= 600
