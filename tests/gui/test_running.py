"""Starting, pausing and stopping runs, and switching off."""

import sys
import threading
from pathlib import Path

import pytest

import labctl
from labctl.gui import system_requirements as system

OWN_EXPERIMENT = """
import pathlib, labctl
pathlib.Path("loaded").touch()

class Product(labctl.Result):
    product: float

class Multiply(labctl.Experiment):
    factor: float = 1

    def analyse(self, recording):
        yield Product(product=2 * self.factor)
"""


def start_slow_sweep(user):
    user.fill("sweep", realtime=True, vdc="5", points="101")
    job = user.start()
    user.until(lambda: user.window.experiment.plots.charts)
    return job


def test_pause_continue_and_stop(user, assert_ends_safe):
    toolbar, job = user.window.toolbar, start_slow_sweep(user)
    assert user.window.experiment.response.volts.any()
    assert not user.launcher.start.isEnabled()
    user.click(toolbar.pause)
    user.until(lambda: user.status().startswith("Paused"))
    assert (user.reading("drive"), user.reading("bias")) == ("0 V", "5 V")
    done = toolbar.bar.value()
    user.press("F6")
    user.until(lambda: toolbar.bar.value() > done + 2)
    user.click(toolbar.stop)
    run = user.finish(job)
    assert run.status == "aborted"
    assert_ends_safe(run)


def test_esc_switches_off_from_any_page_and_from_inside_a_field(user, assert_ends_safe):
    job = start_slow_sweep(user)
    user.press("Ctrl+K")
    assert user.launcher.catalogue.search.hasFocus()
    user.press("Esc")
    assert not user.launcher.catalogue.isVisible()
    assert user.status() != "Switching the outputs off…"
    user.launcher.form.editors["vac"].setFocus()
    user.press("Esc")
    assert_ends_safe(user.finish(job))
    user.until(lambda: user.status() == "Outputs are off.")
    user.press("Ctrl+1")
    user.session.status_changed.emit("", "")
    user.press("Esc")
    user.until(lambda: user.status() == "Outputs are off.")


def test_f5_starts_only_a_form_that_is_in_view(user):
    user.fill("loopback")
    user.go_to("Bench")
    user.press("F5")
    assert not user.session.busy
    user.press("F5")
    assert user.session.busy
    user.until(lambda: user.status().startswith("Finished"))


def test_outputs_off_wins_over_a_run_that_is_still_being_started(user, monkeypatch):
    bench, pressed = user.session.bench, threading.Event()
    start, jobs = bench.start, []

    def slowly(*arguments, **settings):
        pressed.wait(60)
        jobs.append(start(*arguments, **settings))
        return jobs[0]

    user.fill("sweep", realtime=True)
    monkeypatch.setattr(bench, "start", slowly)
    user.click(user.launcher.start)
    user.click(user.window.toolbar.outputs_off)
    pressed.set()
    user.until(lambda: user.status() == "Outputs are off.")
    assert jobs[0].ended.status == "aborted"


def test_leave_to_pull_in_lasts_for_one_run(user):
    run = user.run("loopback", allow_pull_in=True)
    assert "without the pull-in guard" in user.window.experiment.results.warnings.text()
    assert run.status == "finished"
    assert "allow_pull_in" not in user.launcher.settings()


def test_a_python_file_runs_once_it_is_chosen_and_as_its_form_shows(user):
    (path := Path("mine.py").absolute()).write_text(OWN_EXPERIMENT)
    user.drop(user.window, path)
    user.until(lambda: "never runs code" in user.error())
    assert not Path("loaded").exists()
    user.go_to("Experiment")
    user.click(user.launcher.chooser)
    user.click(user.launcher.catalogue.from_file)
    user.name_file(path)
    user.enter(factor=3)
    assert user.finish(user.start()).results["product"] == 6
    path.write_text(OWN_EXPERIMENT.replace("2 *", "20 *"))
    user.click(user.launcher.start)
    user.until(lambda: user.launcher.kind)
    assert len(list(Path().rglob("*.h5"))) == 1
    assert user.finish(user.start()).results["product"] == 60
    user.choose("sweep")
    user.window.runs.load_asked.emit(labctl.Recipe.of(user.window.experiment.next_steps.run))
    user.settle()
    assert user.launcher.recipe().experiment == str(path)
    assert user.launcher.form.values() == {"factor": "3"}
    Path("other.py").write_text("open('other loaded', 'w').close()")
    user.window.runs.load_asked.emit(labctl.Recipe("other.py"))
    user.until(lambda: "other.py first" in user.error())
    assert not Path("other loaded").exists()
    path.write_text("import labctl")
    user.choose(str(Path(path.parent.name, "mine.py")))
    assert user.launcher.kind is None


def test_closing_during_a_run_waits_for_the_safe_state(open_window, assert_ends_safe):
    job = start_slow_sweep(user := open_window())
    assert not user.window.close()
    user.until(lambda: not user.window.isVisible())
    assert_ends_safe(labctl.load(job.path))


def test_manual_instruments_prompt_and_keep_the_window_open(open_window, bench_file):
    user = open_window(bench_file(manual=["pressure_gauge", "bias"]))
    window, prompt = user.window, user.window.prompt
    user.fill("sweep", points="11")
    job, questions = user.start(), []
    while user.session.job:
        user.until(lambda: prompt.isVisible() or not user.session.job)
        if prompt.reply.isVisible():
            user.type(prompt.reply, "1 mbar")
        if prompt.isVisible():
            questions.append(prompt.question.text())
            user.click(prompt.confirm)
    assert any("Type the pressure" in text for text in questions)
    assert "1 mbar" in [entry["text"] for entry in user.finish(job).journal("answer")]
    user.click(window.toolbar.outputs_off)
    user.until(lambda: "by hand" in user.status())
    assert not window.close()
    user.click(window.manual_steps.confirm)
    assert window.close()


def test_a_missing_qt_library_names_its_package(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setattr(system, "_loads", lambda name: "cursor" not in name)
    with pytest.raises(labctl.LabctlError, match=r"apt install libxcb-cursor0$"):
        system.check_system()
