"""Ramps, settling and the safe state, on the simulated instruments in this process."""

import threading
from unittest.mock import Mock

import numpy as np
import pytest

from labctl import InstrumentError, Set
from labctl.bench import read_bench_file
from labctl.bench.channels.ramp_and_settle import ChannelControl, ramp
from labctl.bench.instruments.rack import Rack
from labctl.bench.safety.safe_state import make_safe, start_clean
from labctl_sim.daq import SimulatedDaq
from labctl_sim.instruments import SimulatedValve

FILE = read_bench_file()


@pytest.fixture
def sent():
    return []


@pytest.fixture
def rack(sent):
    return Rack(FILE, Mock(), lambda kind, text: sent.append(text))


def apply(rack, step):
    ChannelControl(rack, threading.Event(), Mock()).apply(step.targets)


def test_a_ramp_starts_from_what_the_source_reports_and_keeps_its_slew(rack):
    rack.simulator.bias_source = 8.5
    points = [
        (0, 8.5),
        *((rack.clock.now(), level) for level in ramp(rack, rack.channels["bias"], -3)),
    ]
    times, levels = np.array(points).T
    assert levels[-1] == -3
    assert np.abs(np.diff(levels) / np.diff(times)).max() <= 20 + 1e-9


def test_set_waits_until_the_chamber_is_there_before_it_biases(rack, sent):
    apply(rack, Set(pressure=803, temperature=320, bias=1))
    around = rack.simulator.around
    assert around.pressure == pytest.approx(803, rel=0.005)
    assert around.temperature == pytest.approx(320, abs=0.06)
    assert rack.clock.now() > 100
    assert sent[-2:] == ["bias.set_voltage(1.0)", "bias.fault()"]


def test_a_condition_that_never_settles_is_an_error(rack, monkeypatch):
    monkeypatch.setattr(SimulatedValve, "set_pressure", lambda self, pascals: None)
    with pytest.raises(InstrumentError, match="after a wait of 1:00:00, the pressure is"):
        apply(rack, Set(pressure=803))


def test_one_failure_does_not_keep_the_rest_on(rack, sent, monkeypatch):
    apply(rack, Set(bias=30))
    rack["generator"].set_sine(190e3, 1)
    monkeypatch.setattr(SimulatedDaq, "make_safe", Mock(side_effect=OSError("cable out")))
    sent.clear()
    (failure,) = make_safe(rack, Mock())
    assert failure.startswith("daq MAY STILL BE ON: OSError: cable out")
    assert rack.simulator.bias_source == 0
    assert not rack.simulator.sine.playing
    assert sent.index("generator.make_safe()") < sent.index("bias.voltage() -> 30.0")


def test_a_run_does_not_start_on_a_bias_beyond_its_set_up(rack):
    control = ChannelControl(rack, threading.Event(), Mock())
    rack.use("beam")
    rack["bias"].set_voltage(30)
    start_clean(rack, control)
    assert rack["bias"].voltage() == 0
    rack.use("accelerometer")
    rack["bias"].set_voltage(30)
    with pytest.raises(InstrumentError, match="already on: 30 V is beyond"):
        start_clean(rack, control)
