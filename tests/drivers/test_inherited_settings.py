"""Whatever the last user left in an instrument, it does what is asked or the driver refuses."""

import pytest

from labctl import InstrumentError


def left(emulation, role, commands):
    """The emulator and the driver, which connects after someone else has sent these commands."""
    emulator = emulation.served[role].emulator
    emulator.answer(commands)
    assert not getattr(emulator, "errors", None)
    emulation.rack = emulation.connect()
    return emulator, emulation.rack.instruments[role]


@pytest.mark.parametrize(
    "commands",
    [
        ":SYST:RSEN 1",
        ":ARM:SOUR BUS",
        ":TRIG:SOUR TLIN",
        ":FORM:DATA SRE",
        ":SOUR:DEL 60",
        ":TRIG:DEL 60",
        ':SENS:FUNC "RES";:SENS:RES:MODE AUTO',
    ],
)
def test_the_keithley_gives_the_bias_asked_and_still_sees_a_leak(emulate, commands):
    _, bias = left(emulation := emulate("bias"), "bias", commands)
    bias.set_ceiling(60)
    bias.set_voltage(5)
    assert (emulation.levels("bias"), bias.fault()) == ([5], "")
    emulation.inject("bias", "leak")
    assert "in compliance" in bias.fault()


def test_a_keithley_that_is_on_in_four_wire_sense_is_not_believed(emulate):
    emulation = emulate("bias")
    emulation.inject("bias", "open_sense_leads")
    emulation.inject("bias", "already_on")
    bias = emulation.connect()["bias"]
    assert "4-wire" in bias.live_output()
    for call in bias.voltage, lambda: bias.set_voltage(8):
        with pytest.raises(InstrumentError, match="4-wire"):
            call()
    assert emulation.levels("bias") == [21]
    bias.make_safe()
    bias.set_voltage(1)
    assert emulation.levels("bias") == [21, 0, 1]
    emulation.served["bias"].emulator.answer(":SYST:RSEN 1;:OUTP 1")
    assert "4-wire" in bias.fault()


def test_a_keithley_that_was_found_on_is_not_triggered(emulate):
    _, bias = left(emulation := emulate("bias"), "bias", ":SOUR:VOLT:MODE SWE;:SOUR:VOLT 8;:OUTP 1")
    bias.set_voltage(7)
    assert bias.fault() == ""
    assert "READ?" not in "".join(emulation.sent)


def test_the_keithley_goes_off_even_if_a_refusal_drops_the_rest_of_a_message(emulate):
    commands = ':SOUR:VOLT 8;:OUTP 1;:SENS:FUNC "RES";:SENS:RES:MODE AUTO'
    smu, bias = left(emulation := emulate("bias", timeout=0.1), "bias", commands)
    answer = smu.answer

    def until_refused(message):
        replies = []
        for part in message.split(";"):
            errors = len(smu.errors)
            replies.append(answer(part))
            if len(smu.errors) > errors:
                break
        return ";".join(filter(None, replies)) or None

    smu.answer = until_refused
    with pytest.raises(InstrumentError, match="auto-ohms"):
        bias.set_voltage(7)
    bias.make_safe()
    assert emulation.levels("bias") == [8, 0]


def test_a_setting_that_does_not_hold_keeps_the_output_off(emulate):
    smu, bias = left(emulation := emulate("bias"), "bias", ":SYST:RSEN 1")
    answer = smu.answer
    smu.answer = lambda message: answer(message.replace("RSEN 0", "RSEN 1"))
    with pytest.raises(InstrumentError, match="RSEN was set to 0, but reads back 1"):
        bias.set_voltage(1)
    assert emulation.levels("bias") == []


@pytest.mark.parametrize(("options", "used"), [({}, "REAR"), ({"terminals": "front"}, "FRON")])
def test_the_keithley_uses_the_stated_terminals(emulate, options, used):
    smu, bias = left(emulate("bias", **options), "bias", ":ROUT:TERM REAR")
    bias.set_voltage(1)
    assert (smu.terminals, smu.output) == (used, True)


@pytest.mark.parametrize(
    "commands",
    [
        ":OUTP1:MODE GAT",
        ":OUTP1:SYNC:POL INV",
        ":SOUR1:FREQ:MODE LIST",
        ":SOUR2:VOLT 4;:SOUR2:TRAC ON",
        ":SOUR2:VOLT 4;:SOUR1:COMB:FEED CH2",
    ],
)
def test_the_keysight_plays_the_sine_asked_in_phase_with_sync(emulate, commands):
    _, generator = left(emulation := emulate("generator"), "generator", commands)
    generator.set_sine(190e3, 0.5)
    assert (emulation.world.sine.amplitude, emulation.levels("generator")) == (0.5, [0.5])


def test_the_keysight_gives_sync_without_a_drive(emulate):
    fg, generator = left(emulation := emulate("generator"), "generator", ":OUTP:SYNC 0;:PHAS 40")
    generator.set_sine(190e3, 0)
    assert (emulation.world.sine.synchronised, fg.channels[1].phase) == (True, 0)
    assert emulation.levels("generator") == []


@pytest.mark.parametrize("commands", ["COFP 0,20;COFA 0,1", "COFP 1,-5;COFA 1,1", "CRAT 0,1"])
def test_the_lock_in_reads_without_offsets_and_ratios(emulate, commands):
    """The beam rests, which leaves 1% of feedthrough and the readout's gain of 0.2."""
    _, lock_in = left(emulation := emulate("lock_in", "generator"), "lock_in", commands)
    lock_in.set_settling_time(0.1)
    emulation.rack["generator"].set_sine(5e3, 4)
    emulation.rack.clock.sleep(0.1)
    assert lock_in.response(5e3) == pytest.approx(0.008, abs=3e-4)


def test_a_scan_does_not_bring_the_lock_ins_sine_back(emulate):
    emulation = emulate("lock_in")
    emulation.inject("lock_in", "scanning")
    rack = emulation.connect()
    assert rack["lock_in"].live_output()
    rack["lock_in"].make_safe()
    rack.clock.sleep(1)
    assert emulation.levels("lock_in")[-1] == 0


def test_the_lake_shore_adds_no_manual_output_and_needs_a_curve(emulate):
    role = "temperature_controller"
    controller, heater = left(emulation := emulate(role), role, "MOUT 1,60")
    heater.set_temperature(310)
    assert emulation.world.targets.temperature == 310
    heater.make_safe()
    controller.answer("INCRV A,0")
    with pytest.raises(InstrumentError, match="curve"):
        heater.set_temperature(310)
    assert not heater.live_output()


@pytest.mark.parametrize(
    ("setting", "value", "key", "stated", "pascals"),
    [
        ("factor", 2.5, "calibration_factor", 2.5, 250),
        ("offset", 30, "offset_correction", True, 70),
        ("gas", 3, "gas_correction", True, 100),
    ],
)
def test_the_gauge_applies_only_stated_corrections(emulate, setting, value, key, stated, pascals):
    def gauge(**options):
        emulation = emulate("pressure_gauge", channel=2, **options)
        vars(emulation.served["pressure_gauge"].emulator).update({setting: value, "is_36x": True})
        return emulation.connect()["pressure_gauge"]

    with pytest.raises(InstrumentError, match=f"`{key} = {str(stated).lower()}`"):
        gauge().pressure()
    assert gauge(**{key: stated}).pressure() == pytest.approx(pascals)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("regulated", 38, "absolute pressure"),
        ("unit_label", "PSIA", "shows PSIA"),
        ("unit_label", "torrG", "shows TORRG"),
    ],
)
def test_the_alicat_takes_no_set_point_for_another_quantity(emulate, setting, value, message):
    alicat, valve = left(emulate("pressure_controller"), "pressure_controller", "")
    setattr(alicat, setting, value)
    before = alicat.set_point
    with pytest.raises(InstrumentError, match=message):
        valve.set_pressure(1000)
    assert alicat.set_point == before


@pytest.mark.parametrize(
    ("commands", "message"),
    [("1TJ4", "trajectory mode"), ("1MF;1OM0", "home search mode"), ("1SN2", "unit code")],
)
def test_the_stage_does_not_move_in_a_mode_that_misleads(emulate, commands, message):
    controller, stage = left(emulation := emulate("stage"), "stage", "")
    controller.answer(commands)
    with pytest.raises(InstrumentError, match=message):
        stage.set_angle(1)
    assert emulation.world.targets.angle == 0


def test_a_described_generator_plays_a_sine(emulate):
    options = {"model": "33522B", "highest_frequency": 1e6, "amplitude_range": [1e-3, 10]}
    emulation = emulate("generator", backend="scpi", **options)
    left(emulation, "generator", "FUNC SQU")[1].set_sine(1e3, 1)
    assert emulation.world.sine.amplitude == 1


def test_a_described_source_stays_off_unless_it_answers_as_expected(emulate):
    options = {"model": "2400", "range": [0, 50], "expect": {"SYST:RSEN?": "OFF"}}
    smu, bias = left(emulation := emulate("bias", backend="scpi", **options), "bias", "SYST:RSEN 1")
    with pytest.raises(InstrumentError, match=r"SYST:RSEN\? with '1', not 'OFF'"):
        bias.set_voltage(1)
    smu.answer("SYST:RSEN 0")
    bias.set_voltage(1)
    assert emulation.levels("bias") == [1]


def test_a_misconfigured_bench_connects_without_a_change_and_then_measures(emulate):
    emulation = emulate()
    for role in emulation.served:
        emulation.inject(role, "misconfigured")
    rack = emulation.connect()
    assert set(rack.snapshot()) == set(rack.file.instruments)
    assert not emulation.history
    rack["lock_in"].set_settling_time(0.1)
    rack["generator"].set_sine(5e3, 4)
    rack.clock.sleep(0.1)
    assert rack["lock_in"].response(5e3) == pytest.approx(0.008, abs=3e-4)
    rack["bias"].set_voltage(2)
    assert (emulation.levels("bias"), rack["bias"].fault()) == ([2], "")
