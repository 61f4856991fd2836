"""What each model does to the unwary."""

import math
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from labctl import InputError, InstrumentError
from labctl.bench.instruments.backend import find_backend


@pytest.fixture
def one(emulate):
    """The emulation, the emulator and the connected driver of one role."""

    def connect(role, *others, before=None, operator=None, **options):
        emulation = emulate(role, *others, **options)
        emulator = emulation.served[role].emulator
        if before:
            before(emulator)
        emulation.rack = emulation.connect(operator)
        assert emulation.rack.missing == {}
        return emulation, emulator, emulation.rack.instruments[role]

    return connect


@pytest.mark.parametrize("terminator", ["lf", "cr", "crlf", "lfcr"])
def test_keithley_is_armed_before_it_is_on(one, terminator):
    left = ":SOUR:VOLT 150;:OUTP:SMOD HIMP;:NOT:A:COMMAND"
    emulation, smu, bias = one(
        "bias", compliance="100 nA", terminator=terminator, before=lambda smu: smu.answer(left)
    )
    bias.set_ceiling(45)
    bias.set_voltage(0.4)
    bias.set_voltage(30)
    assert (smu.range, smu.ceiling, smu.compliance, smu.off_state) == (200, 60, 1e-7, "ZERO")
    assert bias.fault() == ""
    bias.make_safe()
    assert emulation.levels("bias") == [0.4, 30, 0]
    assert not any(word in "".join(emulation.sent) for word in ("*RST", "MEAS", "CONF"))


def test_keithley_reports_compliance_errors_and_a_hand_on_its_button(one):
    emulation, smu, bias = one("bias")
    bias.set_ceiling(15)
    bias.set_voltage(10)
    with pytest.raises(InstrumentError, match="-113"):
        bias.exchange(":NO:SUCH:COMMAND")
    with pytest.raises(InstrumentError, match="-222"):
        bias.set_voltage(30)
    emulation.inject("bias", "leak")
    assert "in compliance at 1e-05 A" in bias.fault()
    smu.answer(":OUTP 0")
    assert "gone off" in bias.fault()
    with pytest.raises(InstrumentError, match="output was set to 1, but reads back 0"):
        bias.set_voltage(10.4)
    smu.answer(":SOUR:FUNC CURR;:OUTP 1")
    with pytest.raises(InstrumentError, match="sourcing current"):
        bias.voltage()


@pytest.mark.parametrize("options", [{}, {"load": "50 ohm"}, {"channel": 2}])
def test_keysight_gives_the_amplitude_asked_whatever_it_was_left_at(one, options):
    n = options.get("channel", 1)
    left = f":OUTP{n}:LOAD 75;POL INV;:SOUR{n}:VOLT:UNIT VRMS;OFFS 1;:SOUR{n}:VOLT 2;BURS:STAT 1"
    emulation, fg, generator = one("generator", before=lambda fg: fg.answer(left), **options)
    generator.set_sine(190e3, 0.5)
    assert (emulation.world.sine.amplitude, fg.channels[n].open_offset) == (0.5, 0)
    assert emulation.world.sine.synchronised
    with pytest.raises(InstrumentError, match="reaches from"):
        generator.set_sine(190e3, 11)
    fg.answer(f":OUTP{3 - n} 1")
    generator.make_safe()
    assert emulation.levels("generator") == [0.5, 0]
    assert not any(channel.output for channel in fg.channels.values())


def test_keysight_reads_back_a_setting_that_changed_behind_it(one):
    _, fg, generator = one("generator")
    generator.set_sine(190e3, 0.5)
    fg.answer("VOLT:OFFS 9")
    with pytest.raises(InstrumentError, match="clipped to upper limit"):
        generator.set_sine(190e3, 2)


@pytest.mark.parametrize(("setup", "levels"), [([], [1, 0]), (["APPL:SIN"], [0.002, 0])])
def test_a_described_generator_plays_nothing_that_it_was_left_at(one, setup, levels):
    options = {"backend": "scpi", "model": "33522B", "setup": setup, "highest_frequency": 1e6}
    left = ":VOLT 4;:VOLT:OFFS 3;:VOLT:UNIT VRMS"
    emulation, _, generator = one(
        "generator", amplitude_range=[1e-3, 10], before=lambda fg: fg.answer(left), **options
    )
    with pytest.raises(InstrumentError, match="switches its output on") if setup else nullcontext():
        generator.set_sine(1e3, 1)
    generator.make_safe()
    assert emulation.levels("generator") == pytest.approx(levels)


def test_a_described_instrument_names_a_command_that_it_rejects(one):
    described = {"backend": "scpi", "model": "2400", "range": [0, 50]}
    emulation, _, bias = one("bias", setup=["CURR:LIMT 1e-6"], **described)
    with pytest.raises(InstrumentError, match="CURR:LIMT 1e-6 gave the error -113"):
        bias.set_voltage(1)
    assert emulation.levels("bias") == []


@pytest.mark.parametrize(
    "command", ["VOLT", "VOLT {value.real}", "VOLT {value}\nOUTP 1", "V? {value}"]
)
def test_a_described_command_is_plain_text_with_one_value(command):
    options = {"address": "ASRL1", "model": "x", "range": [0, 1], "set_voltage": command}
    with pytest.raises(InputError, match="set_voltage"):
        find_backend("bias", "scpi").Options.parse(options)


def test_the_lock_in_waits_for_its_lock_and_refuses_a_bad_reading(one):
    emulation, sr, lock_in = one("lock_in", "generator", before=lambda sr: sr.greet())
    rack = emulation.rack
    lock_in.set_settling_time(0.01)
    assert (sr.settings["OFLT"], sr.settings["OFSL"], sr.settings["ADVFILT"]) == (5, 3, 0)
    rack["generator"].set_sine(50e3, 5)
    rack.clock.sleep(0.01)
    assert abs(lock_in.response(50e3)) == pytest.approx(0.01, rel=0.1)
    with pytest.raises(InstrumentError, match="ripple"):
        lock_in.response(1e3)
    with pytest.raises(InstrumentError, match="does not lock"):
        lock_in.response(51e3)
    emulation.inject("lock_in", "unlock")
    with pytest.raises(InstrumentError, match="Sync"):
        lock_in.response(50e3)
    emulation.inject("lock_in", "overload")
    with pytest.raises(InstrumentError, match="overloaded"):
        lock_in.response(50e3)


def test_the_gauge_follows_its_panels_unit_and_needs_its_sensor(one):
    emulation, tpg, gauge = one("pressure_gauge", before=lambda tpg: setattr(tpg, "is_36x", True))
    assert gauge.identity().startswith("TPG362")
    for tpg.unit in range(5):
        assert gauge.pressure() == pytest.approx(100, rel=1e-3)
    tpg.unit = 5
    with pytest.raises(InstrumentError, match="shows volts"):
        gauge.pressure()
    emulation.inject("pressure_gauge", "no_sensor")
    with pytest.raises(InstrumentError, match="no sensor"):
        gauge.pressure()


def test_the_alicat_stops_streaming_and_must_take_its_set_point(one):
    options = {"unit": "PSIA", "full_scale": "1 psi", "letter": "c"}
    emulation, alicat, valve = one("pressure_controller", before=lambda a: a.stream(), **options)
    valve.set_pressure(689.476)
    assert alicat.set_point == pytest.approx(0.1)
    emulation.inject("pressure_controller", "analog_set_point")
    valve.make_safe()
    with pytest.raises(InstrumentError, match="set-point source"):
        valve.set_pressure(1000)
    assert alicat.held


def test_the_lake_shore_ramps_from_the_sample_in_its_own_unit(one):
    left = "INTYPE A,1,0,0,0,2;SETP 1,200;TLIMIT A,400"
    emulation, ls, heater = one(
        "temperature_controller", ramp="6 K/min", before=lambda ls: ls.answer(left)
    )
    heater.set_ceiling(330)
    heater.set_temperature(325)
    emulation.rack.clock.sleep(100)
    assert emulation.world.targets.temperature == pytest.approx(305, abs=0.01)
    assert (ls.answer("TLIMIT? A"), heater.reach()) == ("332", {"temperature": (0, 331)})
    emulation.inject("temperature_controller", "open_heater")
    assert heater.fault() == "the heater is open"
    emulation.inject("temperature_controller", "no_sensor")
    with pytest.raises(InstrumentError, match="no valid reading"):
        heater.temperature()
    ls.answer("OUTMODE 1,3,1,0")
    with pytest.raises(InstrumentError, match="closed loop"):
        heater.set_temperature(300)


def test_the_stage_homes_only_with_leave_and_notices_a_move_that_failed(one):
    operator = Mock(ask=Mock(side_effect=["no", "yes", "Yes"]))
    emulation, esp, stage = one("stage", before=lambda esp: esp.power_cycle(), operator=operator)
    stage.make_safe()
    assert not any("OR" in text for text in emulation.sent if "<" in text)
    with pytest.raises(InstrumentError, match="before it has found its home"):
        stage.set_angle(0)
    esp.jam()
    with pytest.raises(InstrumentError, match="homing failed"):
        stage.set_angle(0)
    stage.make_safe()
    assert esp.answer("1MO?") == "0"
    esp._jammed = False
    stage.set_angle(math.pi / 2)
    emulation.rack.clock.sleep(3)
    assert emulation.world.around.angle == pytest.approx(math.pi / 2) == stage.angle()
    assert (esp.settings["SL"], esp.settings["SR"]) == (-93.5, 96.5)
    with pytest.raises(InstrumentError, match="SOFTWARE LIMIT"):
        stage.set_angle(math.pi)
    emulation.inject("stage", "jam")
    stage.set_angle(0)
    with pytest.raises(InstrumentError, match="103, FOLLOWING ERROR"):
        stage.angle()


@pytest.mark.parametrize("firmware", ["GP07R100", "4v33", "7v09.0-R22", "8v30.0-R23"])
def test_an_old_alicat_regulates_and_holds_and_its_display_is_not_locked(one, firmware):
    emulation, alicat, valve = one(
        "pressure_controller", before=lambda alicat: setattr(alicat, "firmware", firmware)
    )
    clock, around = emulation.rack.clock, emulation.world.around
    assert firmware in valve.identity()
    alicat.answer("A$$H")
    valve.set_pressure(800)
    clock.sleep(10)
    assert (around.pressure, valve.pressure()) == pytest.approx((800, 800), rel=3e-3)
    valve.set_pressure(50)
    valve.make_safe()
    clock.sleep(10)
    assert around.pressure == pytest.approx(800, rel=3e-3)
    emulation.inject("pressure_controller", "analog_set_point")
    with pytest.raises(InstrumentError, match="set-point source"):
        valve.set_pressure(1000)
    assert not alicat.locked


def test_an_alicat_without_ls_may_ramp_its_set_point(one):
    _, alicat, valve = one("pressure_controller", before=lambda alicat: alicat.firmware_7())
    answer = alicat.answer
    alicat.analog_set_point()

    def ramping(message):
        alicat.set_point += 0.1
        return answer(message)

    alicat.answer = ramping
    valve.make_safe()
    valve.set_pressure(1500)
    assert (alicat.held, alicat.locked) == (False, False)
