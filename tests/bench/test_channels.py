"""Channels that a bench file adds."""

import threading
from pathlib import Path
from typing import Annotated
from unittest.mock import Mock

import pytest
import tomlkit

import labctl
from labctl import Experiment, InputError, Measure, Read, Set, Wait
from labctl.bench import read_bench_file
from labctl.bench.channels.ramp_and_settle import ChannelControl
from labctl.bench.config.bench_file import read_for_rescue
from labctl.bench.instruments.health_check import survey
from labctl.bench.instruments.rack import Rack
from labctl.bench.safety.safe_state import make_safe, start_clean

FIELD = {"instrument": "magnet", "get": "field", "set": "set_field", "unit": "T"}
FIELD |= {"limits": ["-2 T", "2 T"], "safe": 0}


@pytest.fixture
def with_channels(bench_file):
    def write(backend="simulated", **channels):
        tables = {
            name: {k: v for k, v in keys.items() if v is not None}
            for name, keys in channels.items()
        }
        roles = {keys["instrument"] for keys in channels.values()} & {"magnet", "supply"}
        listed = "".join(f'{role} = {{ backend = "{backend}" }}\n' for role in sorted(roles))
        text = tomlkit.dumps({"channels": tables})
        return bench_file({"[instruments]\n": f"[instruments]\n{listed}"}, add=f"\n{text}")

    return write


def fixed(*steps):
    return type("Fixed", (Experiment,), {"plan": lambda self: iter(steps), "__module__": __name__})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"limits": None}, "field.limits: is required"),
        ({"safe": None}, "field.safe: is required"),
        ({"safe": "3 T"}, "beyond the channel's limits"),
        ({"limits": [2, -2]}, "lowest, highest"),
        ({"slew": "1 V/s"}, "cannot be converted to T/s"),
        ({"slwe": 1}, "did you mean slew"),
        ({"unit": "mT"}, "SI unit"),
        ({"unit": "degC"}, "SI unit"),
        ({"get": "__class__"}, "field.get"),
        ({"instrument": "coil"}, "not among the instruments"),
    ],
)
def test_a_mistake_is_named(with_channels, change, message):
    with pytest.raises(InputError, match=message):
        read_bench_file(with_channels(field=FIELD | change))


def test_a_parameter_in_another_unit_than_its_channel_is_refused(with_channels):
    class Wrong(fixed(Wait(0))):
        field: Annotated[float, labctl.Unit("mT", limit="field")] = 1

    with pytest.raises(InputError, match="declared in mT, but the field is in T"):
        labctl.Bench(with_channels(field=FIELD), connect=False).validate(Wrong)


def lagging(rack, sent, speed):
    """The magnet's supply takes its own time, at `speed` tesla a second."""
    start, magnet = rack.clock.now(), rack["magnet"].instrument
    magnet.field = lambda: max(0.0, round(1 - speed * (rack.clock.now() - start), 6))
    magnet.make_safe = lambda: sent.append(f"off at {magnet.field()} T")


def test_a_supply_is_switched_off_only_once_its_reading_is_safe(with_channels):
    gate = FIELD | {"instrument": "supply", "order": -1}
    file, sent = read_bench_file(with_channels(field=FIELD, gate=gate)), []
    rack = Rack(file, Mock(), lambda kind, text: sent.append(text))
    lagging(rack, sent, 0.25)
    assert make_safe(rack, Mock()) == []
    assert "off at 0.0 T" in sent
    assert sent.index("magnet.field() -> 0.0") < sent.index("supply.set_field(0.0)")
    sent.clear(), lagging(rack, sent, 0.25)
    start_clean(rack, ChannelControl(rack, threading.Event(), Mock()))
    assert "off at 0.0 T" in sent
    lagging(rack, sent, 0.001)
    (failure,) = make_safe(rack, Mock())
    assert failure.startswith("magnet MAY STILL BE ON: the field is still 0.9")


def test_the_end_of_a_drive_leaves_a_channel_of_the_same_instrument_on(with_channels, commands):
    path = with_channels(field=FIELD | {"instrument": "generator"})
    sine = Measure(189e3, 0.1, 0.01)
    sent = commands(labctl.run(fixed(Set(field=1), sine, Wait(0.01), sine), bench=path))
    driven = sent[sent.index("generator.set_field(1.0)") : sent.index("generator.set_field(0.0)")]
    assert driven.count("generator.end_drive()") >= 2
    assert "generator.make_safe()" not in driven


def test_a_channel_can_be_worked_by_hand(with_channels):
    asked = []
    with labctl.Bench(with_channels("manual", field=FIELD)) as bench:
        job = bench.start(fixed(Set(field="500 mT"), Read("field")))
        run = job.wait(lambda text: asked.append(text) or "0.5 T")
    assert asked[0].startswith("Bring the field slowly to 0.5 T.")
    assert run.read("channel_readings")["field"].tolist() == [0.5]
    assert "Bring the field slowly to 0 T." in run.results["warnings"]


def test_a_resume_refuses_a_channel_that_has_changed_but_takes_new_limits(with_channels):
    class Failing(fixed(Read("field"), Read("field"))):
        def analyse(self, recording):
            yield 1 / len(list(recording)) / Path("go on").exists()

    with pytest.raises(ZeroDivisionError):
        labctl.run(Failing, bench=with_channels(field=FIELD), out="run.h5")
    with pytest.raises(InputError, match=r"changed since the run began: channels\.field"):
        labctl.resume("run.h5", with_channels(field=FIELD | {"gain": 2}), Failing)
    with pytest.raises(ZeroDivisionError):
        labctl.resume("run.h5", with_channels(field=FIELD | {"limits": [-1, 1]}), Failing)


def test_a_typo_in_one_channel_leaves_the_rest_of_the_bench_within_reach(with_channels):
    gate = FIELD | {"instrument": "supply"}
    file, left_out = read_for_rescue(with_channels(field=FIELD | {"slwe": 1}, gate=gate))
    assert {"bias", "supply"} <= file.instruments.keys() - {"magnet"} == file.instruments.keys()
    assert "gate" in file.channels_until_wired()
    assert [text.partition(":")[0] for text in left_out] == ["field MAY STILL BE ON"]


def test_a_check_finds_a_sensor_beyond_its_limits(with_channels):
    rack = Rack(
        read_bench_file(with_channels(field=FIELD | {"set": None, "safe": None})), Mock(), Mock()
    )
    rack.simulator.other_values["field"] = 3
    assert survey(rack)["magnet"].problems == ["3 T is beyond the set-up's field limit of 2 T"]
