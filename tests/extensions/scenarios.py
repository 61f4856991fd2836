"""These tests need the package `my_lab`, so test_extensions.py starts them."""

import re
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import labctl
from labctl.bench.config.bench_file import parse_bench_text
from labctl.core.events import Progress, Readings
from labctl.gui.bench_page.manual_controls import Knob
from labctl.gui.experiment_page.experiment_list import list_experiments
from tests.gui.conftest import User, dispose, shown

BENCH = """
[instruments]
daq = { backend = "simulated" }
magnet = { backend = "simulated" }

[channels.field]
limits = ["-2 T", "2 T"]
slew = "5 T/s"

[setups.lever]
device = "cantilever"
sample_rate = "1 MHz"
limits = { drive = "10 V", bias = 0 }
simulation = { noise = "0.1 mV" }
"""
REAL_BENCH = """
instruments.magnet = { backend = "file", port = 'PORT' }
channels.field = { limits = ["-2 T", "2 T"], slew = "5 T/s" }
setups.lever = { device = "cantilever", limits = { drive = "10 V", bias = 0 } }
"""
SWEEP = {"route": "boxcar", "start": 188.7e3, "stop": 189.6e3, "vac": 0.05, "direction": "up"}


@pytest.fixture(scope="module")
def lever(tmp_path_factory):
    (path := tmp_path_factory.mktemp("lever") / "bench.toml").write_text(BENCH)
    with labctl.Bench(path, lambda event: opened.listen(event), connect=False) as opened:
        opened.listen = lambda event: None
        yield opened


def closed_form(field):
    ratio = 1 / (1 + 0.01 * np.asarray(field))
    return 2 * 0.002 / np.hypot(1 - ratio**2, ratio / 100)


def stop_after(count, bench):
    def listen(event):
        if isinstance(event, Progress) and event.done == count:
            bench.job.abort()

    return listen


def test_a_scan_of_the_new_channel_on_the_new_device_is_logged_resumed_and_replayed(lever):
    lever.listen = stop_after(2, lever)
    broken = lever.run("tap", scan={"field": "0mT:2000mT:5"}, realtime=True)
    assert broken.status == "aborted"
    assert lever.read()["field"] == 0
    lever.listen = lambda event: None
    run = lever.start_resume(broken.path).wait()
    fields = [0, 0.5, 1, 1.5, 2]
    assert (
        run.streams["scan"].units["field"] == run.streams["channel_readings"].units["field"] == "T"
    )
    assert run.read("channel_readings")["field"].tolist() == fields
    assert run.read("points")["field"].tolist() == fields
    np.testing.assert_allclose(run.read("scan")["amplitude"], closed_form(fields), rtol=2e-3)
    np.testing.assert_equal(labctl.replay(run.path).read("scan"), run.read("scan"))


def test_the_new_channel_and_the_new_device_have_limits(lever):
    with pytest.raises(labctl.LimitError, match="field limit of 2 T"):
        lever.run("tap", scan={"field": [1, 2.1]})
    with pytest.raises(labctl.LimitError, match="field limit of -2 T"):
        lever.set(field="-3 T")
    with pytest.raises(labctl.InputError, match="cannot be converted to T"):
        lever.set(field="1 V")
    with pytest.raises(labctl.LimitError) as refusal:
        lever.run("tap", vac=5)
    safe = float(
        re.search(r"largest safe drive here is ([\d.]+) V", refusal.value.fields["vac"])[1]
    )
    assert safe == pytest.approx(0.8 / (1.05 * 0.002 * 100), rel=0.01)


def test_a_real_magnet_is_ramped_watched_and_made_safe_after_a_kill(
    tmp_path, real_process, listener
):
    (magnet := tmp_path / "magnet.txt").write_text("0\n")
    Path("real.toml").write_text(REAL_BENCH.replace("PORT", str(magnet)))

    def levels():
        return np.array(magnet.read_text().split(), float)

    with labctl.Bench("real.toml", listener) as bench:
        bench.set(field="1 T").result()
        assert levels()[-1] == 1
        real_process(bench.worker_pid).kill()
        listener.wait_for(
            Readings, lambda event: event.values.get("field") == 0 and levels()[-1] == 0
        )
    assert levels().max() == 1
    assert np.abs(np.diff(levels())).max() <= 5 * 0.02 + 1e-9
    with labctl.Bench("real.toml") as bench:
        bench.set(field="0.2 T").result()
        with magnet.open("a") as file:
            print(2.1, file=file)
        with pytest.raises(labctl.Tripped, match="beyond the set-up's field limit"):
            bench.wait(30)
    assert levels()[-1] == 0


def test_the_new_acquirer_sweeps_within_the_limits_and_resumes(bench_file):
    path = bench_file({'bias = "60 V"': 'bias = "60 V"\nresponse = "0.6 V"'})
    with labctl.Bench(path, lambda event: listen(event), connect=False) as bench:
        listen = stop_after(5, bench)
        broken = bench.run("sweep", points=1001, **SWEEP)
        assert broken.status == "aborted"
        listen = Mock()
        run = bench.start_resume(broken.path).wait()
        assert run.streams["plays"].rows == run.streams["envelope"].rows == 1001
        assert run.results["q"] == pytest.approx(1486.5, rel=0.01)
        with pytest.raises(labctl.LimitError, match="drive limit"):
            bench.run("sweep", **SWEEP | {"vac": 6})
        with pytest.raises(labctl.Tripped, match="beyond 600 mV"):
            bench.run("sweep", points=21, **SWEEP | {"vac": 0.4})
        scan = bench.run("sweep", points=31, scan={"bias": [20, 30]}, **SWEEP | {"stop": 190.5e3})
        assert scan.read("scan")["f0"][1] < scan.read("scan")["f0"][0] - 500


def test_each_has_its_place_in_the_window(qtbot, lever):
    user = User(qtbot, window := shown(lever.file.path))
    assert ("Cantilever", "tap") in [(entry.group, entry.name) for entry in list_experiments()]
    user.go_to("Bench")
    (knob,) = window.findChildren(Knob)
    assert knob.entry.placeholderText() == "-2 T to 2 T"
    user.type(knob.entry, "500 mT")
    user.click(knob.set)
    user.until(lambda: user.reading("field") == "0.5 T")
    user.choose("tap")
    user.launcher.scan.add.click()
    assert user.launcher.scan.axes[0].name.findText("field") >= 0
    user.choose("sweep")
    assert user.launcher.form.editors["route"].findText("boxcar") >= 0
    dispose(window)


def test_a_real_bench_with_a_new_acquirer_must_state_its_gains_and_a_trip_level():
    text = REAL_BENCH.replace(
        "channels.field", 'instruments.analyser = { backend = "file", port = "a" }\nchannels.field'
    )
    with pytest.raises(labctl.InputError, match=r"generator_gain, readout_gain, limits\.response"):
        parse_bench_text(text)
