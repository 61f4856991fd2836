"""A resume refuses an experiment that has changed, and a run file steers nothing."""

import json
import shutil
from pathlib import Path

import h5py
import pytest

import labctl
from labctl.core.events import Progress

SOURCE = """
from typing import ClassVar
import labctl

SCALE = 1.0

class Point(labctl.Row):
    table: ClassVar[str] = "points"
    size: float

def size_of(unit):
    return SCALE * abs(unit.envelope.values[-1])

class Own(labctl.Experiment):
    tables = (Point,)

    def plan(self):
        yield labctl.Set(bias=1)
        for _ in range(8):
            yield labctl.Play(labctl.burst(189e3, 0.1, on=0.04, off=0.02))

    def analyse(self, recording):
        for unit in recording:
            yield Point(size=size_of(unit))
"""


def aborted(experiment, **settings):
    def listen(event):
        if isinstance(event, Progress) and event.done == 2:
            bench.job.abort()

    with labctl.Bench(listener=listen) as bench:
        run = bench.run(experiment, realtime=True, **settings)
    assert run.status == "aborted"
    return run.path


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "own.py").write_text(SOURCE)
    return aborted(str(folder / "own.py"), out=folder / "run.h5")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 1.0", "SCALE = 2.0"),
        ("SCALE * abs", "SCALE / abs"),
        ("on=0.04, off=0.02", "on=0.02, off=0.04"),
        ("size: float", "size: float\n    more: float = 0"),
        ("size:", "length:"),
    ],
)
def test_an_edited_experiment_is_refused_before_any_output_moves(bench, recorded, old, new):
    before = Path(shutil.copy(recorded, "run.h5")).read_bytes()
    Path("own.py").write_text(SOURCE.replace(old, new))
    with pytest.raises(labctl.InputError, match="code of own has changed"):
        bench.start_resume("run.h5", "own.py").wait()
    assert Path("run.h5").read_bytes() == before


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("on=0.04, off=0.02", "on=0.02, off=0.04", "other steps"),
        ("size: float", "size: float\n    more: float = 0", "column more"),
    ],
)
def test_plans_and_tables_are_compared_even_without_a_record_of_the_code(
    bench, recorded, old, new, reason
):
    with h5py.File(shutil.copy(recorded, "run.h5"), "r+") as file:
        del file.attrs["code"]
    Path("own.py").write_text(SOURCE.replace(old, new))
    with pytest.raises(labctl.InputError, match=reason):
        bench.start_resume("run.h5", "own.py").wait()
    assert not labctl.load("run.h5").journal("resumed")


def test_a_new_comment_is_no_change(bench, recorded):
    shutil.copy(recorded, "run.h5")
    Path("own.py").write_text("# My experiment.\n" + SOURCE)
    assert len(bench.start_resume("run.h5", "own.py").wait().read("points")["size"]) == 8


def test_options_in_a_run_file_open_no_connection_and_lift_no_guard(bench, recorded, monkeypatch):
    with h5py.File(shutil.copy(recorded, "run.h5"), "r+") as file:
        file.attrs["options"] = json.dumps({"scheduler": "127.0.0.1:9", "allow_pull_in": True})
    Path("own.py").write_text(SOURCE)
    monkeypatch.setattr("distributed.Client", lambda *_, **__: pytest.fail("it connected"))
    run = bench.start_resume("run.h5", "own.py").wait()
    assert run.status == "finished"
    assert "guard" not in str(run.results.get("warnings"))


def test_a_replay_does_not_take_a_default_for_a_stated_value(bench):
    run = bench.run("bias-sweep", seed=1)
    assert bench.start_replay(run.path).wait().results == run.results


def test_a_run_whose_file_is_renamed_reports_where_it_ended(listener):
    with labctl.Bench(listener=listener) as bench:
        job = bench.start("sweep", points=21, realtime=True, out="first.h5")
        job.started.result()
        try:
            Path("first.h5").rename("second.h5")
        except PermissionError:
            pytest.skip("Windows does not rename an open file")
        run = job.wait()
    assert (run.status, len(run.read("points")["frequency"])) == ("finished", 42)
    assert job.ended.path == run.path
