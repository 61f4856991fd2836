"""One suite for each role, passed by the simulated instrument and by each driver on its emulator.

What an instrument did is read from the simulated world, not from the instrument.
"""

import math
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval

from labctl.bench import BenchFile, read_bench_file
from labctl.bench.instruments.rack import Rack
from labctl.core.errors import GapError, InstrumentError

SCPI_BIAS = {"backend": "scpi", "model": "2400", "range": [-100, 100]}
SCPI_BIAS |= {"set_voltage": "SOUR:VOLT {value}", "get_voltage": "SOUR:VOLT?"}
SCPI_GENERATOR = {"backend": "scpi", "model": "33522B", "highest_frequency": 3e7}
SCPI_GENERATOR |= {
    "set_unit": "VOLT:UNIT VRMS",
    "amplitude_unit": "Vrms",
    "amplitude_range": [1e-3, 10],
}
DESCRIBED = {"bias": SCPI_BIAS, "generator": SCPI_GENERATOR}
ROLES = [role for role in read_bench_file().instruments if role != "handler"]

both = pytest.mark.parametrize("kind", ["simulated", "driver"])
all_four = pytest.mark.parametrize("kind", ["simulated", "driver", "described", "unknown model"])


@pytest.fixture
def connect(kind, emulate):
    """Gives the rack and the world behind it, with the same gains on both kinds of bench."""

    def build(*roles):
        options = {} if kind in ("simulated", "driver") else DESCRIBED[roles[0]]
        emulation = emulate(*roles, **options | ({"model": "X1"} if "unknown" in kind else {}))
        if kind != "simulated":
            return emulation.connect(), emulation.world
        simulated = {role: {"backend": "simulated"} for role in roles}
        setups = read_bench_file(emulation.path).model_dump()["setups"]
        rack = Rack(BenchFile.parse({"instruments": simulated, "setups": setups}), Mock(), Mock())
        return rack, rack.simulator

    return build


@both
def test_every_instrument_describes_itself_and_starts_off(connect):
    rack, _ = connect(*ROLES)
    assert rack.missing == {}
    for instrument in rack.instruments.values():
        assert instrument.identity()
        assert not instrument.by_hand
        assert isinstance(instrument.settings(), dict)
        assert all(low < high for low, high in instrument.reach().values())
        for _ in range(2):
            assert (instrument.live_output(), instrument.fault()) == ("", "")
            instrument.make_safe()


@all_four
def test_bias_source(connect):
    rack, world = connect("bias")
    rack["bias"].set_ceiling(60)
    for volts in (0.4, -12.5, 60):
        rack["bias"].set_voltage(volts)
        assert (world.bias_source, rack["bias"].voltage()) == pytest.approx((volts, volts))
    assert (rack["bias"].live_output(), rack["bias"].fault()) == ("60 V", "")
    rack["bias"].make_safe()
    assert (world.bias_source, rack["bias"].voltage(), rack["bias"].live_output()) == (0, 0, "")
    rack["bias"].set_voltage(1)
    assert world.bias_source == pytest.approx(1)


@all_four
def test_generator(connect):
    rack, world = connect("generator")
    for frequency, amplitude in ((189_146.123, 0.5), (1e3, 4), (2e3, 0), (3e3, 0.01)):
        rack["generator"].set_sine(frequency, amplitude)
        assert world.sine.frequency == frequency
        assert (world.sine.amplitude or 0) == pytest.approx(amplitude, rel=1e-3)
    assert rack["generator"].live_output()
    rack["generator"].make_safe()
    assert not world.sine.playing


@both
def test_lock_in(connect):
    """Without bias the beam rests, which leaves 1% of feedthrough and the readout's gain."""
    rack, _ = connect("lock_in", "generator")
    rack["lock_in"].set_settling_time(0.1)
    for amplitude in (4, 2):
        rack["generator"].set_sine(5e3, amplitude)
        rack.clock.sleep(0.1)
        response = rack["lock_in"].response(5e3)
        assert abs(response) == pytest.approx(amplitude * 0.01 * 0.2, rel=0.02)
        assert np.angle(response) == pytest.approx(0, abs=0.03)


@both
def test_pressure_gauge(connect):
    rack, world = connect("pressure_gauge")
    for pascals in (0.0123, 803.0, 1e5):
        world.around.pressure = world.targets.pressure = pascals
        assert rack["pressure_gauge"].pressure() == pytest.approx(pascals, rel=2e-3)


@both
def test_pressure_controller(connect):
    rack, world = connect("pressure_controller")
    for pascals in (803, 50):
        rack["pressure_controller"].set_pressure(pascals)
        rack.clock.sleep(10)
        found = world.around.pressure, rack["pressure_controller"].pressure()
        assert found == pytest.approx((pascals, pascals), rel=3e-3)
        rack["pressure_controller"].set_pressure(1000)
        rack.clock.sleep(0.3)
        rack["pressure_controller"].make_safe()
        held = world.around.pressure
        rack.clock.sleep(10)
        assert pascals < held == pytest.approx(world.around.pressure)


@both
def test_temperature_controller(connect):
    rack, world = connect("temperature_controller")
    rack["temperature_controller"].set_ceiling(350)
    rack["temperature_controller"].set_temperature(350)
    rack.clock.sleep(300)
    found = world.around.temperature, rack["temperature_controller"].temperature()
    assert found == pytest.approx((350, 350), abs=0.01)
    assert rack["temperature_controller"].live_output()
    assert not rack["temperature_controller"].fault()
    rack["temperature_controller"].make_safe()
    rack.clock.sleep(300)
    assert world.around.temperature == pytest.approx(295, abs=0.01)


@both
def test_stage(connect):
    rack, world = connect("stage")
    for angle in (math.pi / 2, -math.pi / 2):
        rack["stage"].set_angle(angle)
        rack.clock.sleep(5)
        assert (world.around.angle, rack["stage"].angle()) == pytest.approx((angle, angle))
    rack["stage"].set_angle(1)
    rack.clock.sleep(0.1)
    rack["stage"].make_safe()
    stopped = world.around.angle
    rack.clock.sleep(5)
    assert -math.pi / 2 < world.around.angle == stopped < 0


@both
def test_handler(connect):
    rack, _ = connect("handler")
    first, again, other = (rack["handler"].load(index).identifier for index in (0, 0, 1))
    assert first == again != other


@both
def test_daq_streams_without_gaps_and_stops_at_zero(connect):
    rack, world = connect("daq")
    daq, ramp = rack["daq"], np.linspace(-0.9, 0.9, 30_000)
    daq.configure(2e6, ["ao0"], ["ai1"], 2)
    daq.write(ramp[np.newaxis, :12_000])
    daq.start()
    counts = [daq.read(10_000)]
    daq.write(ramp[np.newaxis, 12_000:])
    counts += [daq.read(count) for count in (2, 15_998)]
    assert counts[0].dtype == np.int16
    volts = polyval(np.hstack(counts)[0].astype(float), daq.scaling()[0])
    error = volts[4:] - 2 * ramp[2:25_998]
    assert abs(error.mean()) < 1e-4
    assert np.abs(error).max() < 2.5e-3
    daq.make_safe()
    assert not any(world.held.values())


@both
def test_daq_refuses_a_gap_and_volts_beyond_its_range(connect):
    daq = connect("daq")[0]["daq"]
    daq.configure(2e6, ["ao0", "ao1"], ["ai0"], 10)
    with pytest.raises(InstrumentError):
        daq.write(np.full((2, 100), 10.1))
    daq.write(np.zeros((2, 100)))
    daq.start()
    with pytest.raises(GapError, match="ran dry"):
        daq.read(102)
