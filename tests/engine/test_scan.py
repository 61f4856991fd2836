from itertools import product
from pathlib import Path
from typing import ClassVar

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labctl
from labctl import Experiment, NoResult, Play, Result, Set, Tiles, tone
from labctl.core.events import Live, Progress
from labctl.engine.scan.axes_and_ranges import as_text, read_values
from labctl.readers import read_table
from labctl.storage.named_arrays import ArrayRow, ValueRow, as_rows


class Height(Result):
    height: labctl.Volts
    parts: dict[str, float]


class Tap(Experiment):
    vac: labctl.DriveVolts = 0.02
    vdc: labctl.BiasVolts = 30
    count: int = 2
    name: str = ""

    def plan(self):
        yield Set(pressure=self.setup.pressure, bias=self.vdc)
        yield from [Play(tone(189_146, self.vac, 0.02))] * self.count

    def analyse(self, recording):
        heights = np.zeros(len(recording))
        for unit in recording:
            heights[unit.number] = abs(unit.envelope.values[-60:].mean())
        if heights[-1] < 0.005:
            raise NoResult("nothing moves")
        yield Height(height=heights[-1], parts={"first": heights[0]})


def test_a_grid_finds_the_devices_own_dependence(bench, events, assert_ends_safe):
    scan = {"bias": "20V:30V:2", "pressure": np.array([50, 200])}
    run = bench.run("identify", scan=scan, seed=1)
    table, beam = run.read("scan"), bench.file.setups["beam"].model
    points = list(zip(table["pressure"], table["bias"], strict=True))
    assert points == list(product([50, 200], [20, 30]))
    softened = np.sqrt([beam.softening(bias) for _, bias in points])
    np.testing.assert_allclose(table["f0"], beam.natural_frequency * softened, atol=3)
    np.testing.assert_allclose(table["q"], [beam.q(p) for p, _ in points] * softened, rtol=0.02)
    assert (run.experiment, run.results["failed"]) == ("scan of identify", 0)
    assert [(e.done, e.total) for e in events.of(Progress)] == [(n, 4) for n in range(5)]
    maps = [e.result.plots()[0].series[0] for e in events.of(Live) if e.result.points]
    assert isinstance(maps[0], Tiles)
    np.testing.assert_array_equal(run.plots()[1].series[0].values, table["q"])
    assert read_table(run.path).columns[0].unit == "V"
    assert labctl.carry(run, "sweep") == {}
    assert_ends_safe(run)


def test_each_point_settles_and_the_chamber_changes_without_bias(bench):
    # It ends at room temperature, where the other tests expect the shared bench.
    run = bench.run(Tap, scan={"temperature": "30 degC, 295 K", "pressure": [80]}, scan_settle=7)
    sent = [(entry["time"], entry["text"]) for entry in run.journal("command")]
    bias, biased_at, heated = 0.0, [], []
    for time, text in sent:
        if text.startswith("bias.set_voltage"):
            biased_at += [time] * ((bias := float(text[17:-1])) == 30)
        heated += [bias] * ("set_temperature" in text)
    assert heated == [0, 0]
    np.testing.assert_allclose(run.read("plays")["time"][::2] - biased_at, 7, atol=0.01)
    assert sum("set_pressure(100" in text for _, text in sent) == 0


def test_a_point_without_a_result_is_nan_and_the_scan_goes_on(bench):
    scan = {"vac": [1e-6, 0.02, 0.04], "name": ["=a", "é" * 40, "c,d"]}
    run = bench.run(Tap, scan=scan, scan_design="list", scan_keep_bias=True)
    table = run.read("scan")
    assert list(table) == ["vac", "name", "height", "parts_first"]
    assert table["name"].tolist() == scan["name"]
    assert np.isnan(table["height"][0])
    assert table["height"][2] / table["height"][1] == pytest.approx(2, rel=0.1)
    assert run.results["failed"] == 1
    assert run.results["warnings"] == ["At vac 1 µV, name =a: nothing moves"]


def test_a_hypercube_has_a_point_in_each_stratum(bench):
    class Study(Experiment):
        a: labctl.Metres
        b: float = 0

        def analyse(self, recording):
            yield Height(height=self.a * self.b, parts={})

    settings = {"scan": ["a=1nm:1mm:log", "b=-1:1"], "scan_design": "latin", "scan_points": 12}
    table = bench.run(Study, **settings, seed=4).read("scan")
    for shares in ((np.log10(table["a"]) + 9) / 6, (table["b"] + 1) / 2):
        assert sorted((12 * shares).astype(int)) == list(range(12))
    np.testing.assert_array_equal(table["height"], table["a"] * table["b"])
    np.testing.assert_equal(bench.run(Study, **settings, seed=4).read("scan"), table)


@pytest.mark.parametrize(
    ("experiment", "settings", "cause"),
    [
        ("sweep", {"scan": "bias=10V:70V:4"}, "70 V is beyond the set-up's bias limit"),
        ("sweep", {"scan": "temperature=300,400"}, "temperature limit"),
        ("sweep", {"scan": "bias=0:60.1", "scan_design": "latin", "scan_points": 2}, "bias limit"),
        ("sweep", {"scan": "vac=1,2,300mV"}, "a unit with every value"),
        ("sweep", {"scan": "vac=0,5V"}, "decimals with a point"),
        ("sweep", {"scan": "vac=1V:2Hz:3"}, "Hz cannot be converted"),
        ("sweep", {"scan": "vac=1:2"}, "needs a number of values"),
        ("sweep", {"scan": "direction=up,left"}, "direction: should be 'up'"),
        ("sweep", {"scan": "biass=1,2"}, "cannot be scanned; try .*bias, start"),
        ("sweep", {"scan": ["bias=1,2", "vdc=1,2"]}, "the same setting"),
        ("sweep", {"scan": ["bias=1:2:999", "vac=1:2:999"]}, "998,001 points"),
        ("sweep", {"scan": ["bias=1,2", "vac=1"], "scan_design": "list"}, "equally long"),
        ("sweep", {"scan_settle": 1}, "scan: is required"),
        ("sweep", {"scan": "vac=1,4", "start": 189e3, "stop": 193e3, "points": 81}, "largest safe"),
        ("bias-sweep", {"scan": "bias=1,2"}, "cannot be scanned"),
        ("accelerometer-test", {"scan": "angle=0,1", "parts": 1}, "sets the angle itself"),
    ],
)
def test_a_bad_scan_is_refused_before_it_has_a_file(bench, experiment, settings, cause):
    with pytest.raises(labctl.InputError, match=cause):
        bench.run(experiment, **settings)
    assert not list(Path().rglob("*.h5"))


def test_a_scan_survives_its_workers_death_and_replays(bench, listener, real_process):
    settings = {"scan": {"vac": [0.02, 0.04], "pressure": [100, 200]}, "count": 3, "seed": 1}
    whole = bench.run(Tap, **settings).read("scan")

    def kill(event):
        if isinstance(event, Progress) and event.done == 2:
            while labctl.load("run.h5").streams["scan"].rows < 2:
                pass
            real_process(doomed.worker_pid).kill()

    with labctl.Bench(listener=kill) as doomed:
        doomed.start(Tap, **settings, out="run.h5").join()
    assert labctl.load("run.h5").status == "interrupted"
    run = bench.start_resume("run.h5", Tap).wait()
    np.testing.assert_allclose(run.read("scan")["height"], whole["height"], rtol=0.1)
    assert run.read("scan_units")["first_unit"].tolist() == [0, 3, 6, 9]
    np.testing.assert_equal(labctl.replay("run.h5", Tap).read("scan"), run.read("scan"))
    with h5py.File("run.h5") as file:
        assert file["data/scan/pressure"][:].tolist() == [100, 100, 200, 200]


def test_a_scan_of_a_study_resumes_without_repeating_its_points(bench):
    asked = []

    class Half(labctl.Row):
        table: ClassVar[str] = "halves"
        value: float

    class Study(Experiment):
        tables = (Half,)
        kind: int = 0

        def analyse(self, recording):
            asked.append(self.kind)
            yield Half(value=self.kind)
            if len(asked) == 3:
                raise OSError("a share went away")
            yield Half(value=self.kind + 0.5)
            yield Height(height=self.kind**2, parts={})

    with pytest.raises(OSError, match="went away"):
        bench.run(Study, scan="kind=1:4:4", out="run.h5")
    run = labctl.resume("run.h5", experiment=Study)
    assert asked == [1, 2, 3, 3, 4]
    assert run.results == {"points": 4, "failed": 0, "warnings": []}
    assert run.to_xarray().height.to_pandas().to_dict() == {1: 1, 2: 4, 3: 9, 4: 16}
    assert run.read("halves")["value"].tolist() == np.arange(1, 5, 0.5).tolist()
    assert labctl.replay("run.h5", Study).results == run.results


def test_a_scan_keeps_its_experiments_rows_and_its_recipe(bench):
    run = bench.run("amplitude-sweep", points=3, vac=0.1, scan={"bias": ["10 V", 20]}, seed=2)
    points = run.read("points")
    assert points["unit"].tolist() == run.read("plays")["unit"].tolist()
    assert points["scan_point"].tolist() == sorted([0, 1] * (len(points["unit"]) // 2))
    assert labctl.Recipe.of(run).command("posix") == (
        "labctl run amplitude-sweep --scan bias=10.0,20.0 --vac 0.1 --points 3 --seed 2"
    )


@given(st.lists(st.text('ab,": é\n', min_size=1).map(str.strip).filter(bool), min_size=1))
def test_a_list_of_texts_survives_the_command_line(texts):
    assert read_values("name", as_text(texts), Tap.specs()[3]).values == texts


@given(st.text("0129.,:-eVm log\n", max_size=14))
def test_any_text_gives_values_or_a_reason(text):
    try:
        assert read_values("vac", text, Tap.specs()[0]).values
    except ValueError as error:
        assert len(str(error)) > 15  # noqa: PT017


def test_a_scan_of_a_study_that_kept_no_model_resumes_after_the_study_has_gained_one(bench):
    class Study(Experiment):
        kind: int = 1

        def analyse(self, recording):
            if self.kind == 2 and not self.tables:
                raise RuntimeError
            yield from as_rows({"weights": np.ones(3)}) if self.tables else ()
            yield Kind(twice=2 * self.kind)

    class Kind(labctl.Result):
        twice: int

    with pytest.raises(RuntimeError):
        bench.run(Study, scan="kind=1:3:3", out="run.h5")
    with h5py.File("run.h5", "r+") as file:
        del file.attrs["code"]
    Study.tables = (ArrayRow, ValueRow)
    assert labctl.resume("run.h5", experiment=Study).read("scan")["twice"].tolist() == [2, 4, 6]
