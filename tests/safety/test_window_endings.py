"""Closing the window, and a window that freezes, on the emulators."""

import pytest

import labctl
from labctl.gui.main_window import Window


@pytest.fixture
def window(qtbot, rig, tmp_path, monkeypatch):
    monkeypatch.setattr("labctl.gui.saved_state.state_folder", lambda: tmp_path)
    qtbot.addWidget(window := Window(rig.path))
    window.show()
    yield window
    window.session.close()


def start(window, herald):
    bench = window.session.bench
    inbox = bench._session.listener
    bench._session.listener = lambda event: (inbox(event), herald(event))
    window.session.launch(herald.start)


@pytest.mark.parametrize("phase", ["set-up", "ramp", "streaming", "pause", "shutdown"])
def test_closing_it(qtbot, window, rig, phased, true_status, phase):
    start(window, herald := phased.Herald(phase, lambda: None))
    qtbot.waitUntil(lambda: herald.phase is None, timeout=60_000)
    window.close()
    qtbot.waitUntil(lambda: not window.isVisible(), timeout=60_000)
    rig.assert_safe_and_gentle()
    assert true_status() in {
        "aborted",
        {"set-up": None, "shutdown": "finished"}.get(phase, "aborted"),
    }


def test_one_that_freezes_cannot_be_stopped_so_its_run_is(monkeypatch, request, qtbot, rig, phased):
    monkeypatch.setattr("labctl.engine.ipc.worker_client.FRONT_TIME_LIMIT", 1.0)
    window = request.getfixturevalue("window")
    start(window, herald := phased.Herald("pause", lambda: None))
    qtbot.waitUntil(lambda: herald.phase is None, timeout=60_000)
    herald.job.join()
    assert isinstance(herald.job.ended.error, labctl.Interrupted)
    rig.assert_safe_and_gentle()


def test_a_plot_that_fails_does_not_end_the_run(qtbot, window, rig, phased, true_status):
    class Unplottable(labctl.Result):
        def plots(self):
            raise RuntimeError("no ink")

    class Plotted(phased.Phased):
        def analyse(self, recording):
            for _ in recording:
                yield Unplottable()

    window.session.launch(lambda bench: bench.start(Plotted, count=3, out="run.h5"))
    qtbot.waitUntil(lambda: not window.session.busy, timeout=60_000)
    assert true_status() == "finished"
    rig.assert_safe_and_gentle()


def test_closing_it_during_a_queue_starts_no_further_run(qtbot, window, rig, phased):
    queue = window.queue.queue
    for _ in range(2):
        queue.add(phased.__file__, {"realtime": True})
    window.session.start_queue(queue)
    qtbot.waitUntil(lambda: bool(rig.outputs()), timeout=60_000)
    window.close()
    qtbot.waitUntil(lambda: not window.isVisible(), timeout=60_000)
    rig.assert_safe_and_gentle()
    assert [run.status for run in queue.runs] == ["aborted", "waiting"]
