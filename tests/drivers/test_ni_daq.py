"""The NI driver, through the real nidaqmx package, on the card model."""

import ctypes
import re
from importlib.metadata import version
from pathlib import Path
from unittest.mock import Mock

import nidaqmx
import numpy as np
import pytest
from nidaqmx._lib import lib_importer
from nidaqmx.constants import AcquisitionType, TerminalConfiguration
from nidaqmx.stream_readers import AnalogUnscaledReader
from numpy.polynomial.polynomial import polyval

from labctl import InputError, InstrumentError
from labctl.core.errors import GapError
from labctl_drivers.ni_daq import NiDaq
from labctl_sim.emulators.ni_card import MODELS


def streaming(emulation, volts=1.0):
    daq = emulation.connect()["daq"]
    daq.configure(2e6, ["ao0"], ["ai1"], 5)
    daq.write(np.full((1, 100_000), volts))
    daq.start()
    daq.read(1000)
    return daq


def test_the_seam_is_that_of_the_pinned_package():
    pins = (Path(__file__).parents[2] / "constraints.txt").read_text()
    assert version("nidaqmx") == re.search(r"nidaqmx==(\S+)", pins)[1]


def test_the_model_keeps_the_cards_bad_habits(emulate):
    emulation = emulate("daq")
    emulation.connect()
    with nidaqmx.Task() as output, nidaqmx.Task() as input, nidaqmx.Task() as rival:
        output.ao_channels.add_ao_voltage_chan("Dev1/ao0")
        input.ai_channels.add_ai_voltage_chan("Dev1/ai0", min_val=-10, max_val=10)
        for task in (output, input):
            task.timing.cfg_samp_clk_timing(1.9e6, sample_mode=AcquisitionType.CONTINUOUS)
        rates = output.timing.samp_clk_rate, input.timing.samp_clk_rate
        assert rates == pytest.approx((1.887e6, 1.923e6), rel=1e-3)
        assert input.ai_channels["Dev1/ai0"].ai_dev_scaling_coeff[1] == pytest.approx(320e-6, 2e-3)
        with pytest.raises(nidaqmx.DaqError, match="-200462"):
            output.start()
        with pytest.raises(ctypes.ArgumentError):
            AnalogUnscaledReader(input.in_stream).read_int16(np.zeros((1, 2), "f4"), 2)
        with pytest.raises(nidaqmx.DaqError, match="-200077"):
            rival.ai_channels.add_ai_voltage_chan("Dev1/ai2", "", TerminalConfiguration.RSE)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("underflow", "ran dry.*-200290"), ("overflow", "overflowed"), ("silence", "stopped coming")],
)
def test_a_break_is_named_and_the_held_level_goes_to_zero(emulate, fault, message):
    daq = streaming(emulation := emulate("daq"))
    emulation.inject("daq", fault)
    with pytest.raises(GapError, match=message):
        daq.read(1000)
    assert emulation.world.held["ao0"] == pytest.approx(1, abs=1e-3)
    daq.make_safe()
    assert emulation.world.held == {"ao0": 0, "ao1": 0}
    assert emulation.card.tasks == []


def test_old_samples_never_play_again_and_the_level_outlasts_its_client(emulate, eventually):
    emulation = emulate("daq")
    rack = emulation.connect()
    rack["daq"].configure(2e6, ["ao0"], ["ai0"], 1)
    rack["daq"].write(np.linspace(1, 0.5, 1000)[np.newaxis])
    rack["daq"].start()
    rack.clock.sleep(1)
    assert emulation.card.tasks[0].moved == 1000
    rack.simulator._connection.close()
    eventually(lambda: not emulation.card.tasks)
    assert emulation.connect()["daq"].live_output() == "500 mV on ao0"


def test_without_a_route_for_the_clock_both_start_on_one_trigger(emulate):
    emulation = emulate("daq")
    emulation.inject("daq", "no_route")
    daq = streaming(emulation)
    assert "trigger" in daq.settings()["input_clock"]
    assert daq.read(1000).mean() * daq.scaling()[0][1] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("card", ["6212", "6115"])
def test_a_card_that_names_no_terminals_starts_its_output_from_its_input(emulate, card):
    daq = (emulation := emulate("daq", card=card)).connect()["daq"]
    daq.configure(250e3, ["ao0"], ["ai1"], 5)
    daq.write(np.full((1, 10_000), 1.0))
    daq.start()
    assert polyval(daq.read(1000)[0, 10:].mean(), daq.scaling()[0]) == pytest.approx(2, abs=0.01)
    # Its input has its own clock, so samples still come after an underflow.
    emulation.card.play(2000)
    emulation.inject("daq", "underflow")
    with pytest.raises(GapError, match="ran dry"):
        daq.read(1000)


@pytest.mark.parametrize(("card", "rails"), [("6366", (-32768, 32767)), ("6115", (-2048, 2047))])
def test_the_rails_are_where_the_input_clips(emulate, card, rails):
    daq = emulate("daq", card=card).connect()["daq"]
    daq.configure(2e6, ["ao0"], ["ai1"], 1)
    daq.write(np.linspace(-2, 2, 2000)[np.newaxis])
    daq.start()
    counts = daq.read(1900)
    assert daq.rails() == (counts.min(), counts.max()) == rails


def test_counts_that_do_not_fit_the_run_file_are_refused(emulate):
    emulation = emulate("daq")
    emulation.card.model = MODELS["6366"]._replace(bits=18)
    with pytest.raises(InputError, match="has 18 bits"):
        emulation.connect()["daq"].configure(2e6, ["ao0"], ["ai0"], 10)


def test_the_output_rate_falls_with_more_channels(emulate):
    daq = emulate("daq", card="6115").connect()["daq"]
    daq.configure(4e6, ["ao0"], ["ai0"], 10)
    with pytest.raises(InputError, match=r"with 2 outputs.* at most 2\.5 MHz"):
        daq.configure(4e6, ["ao0", "ao1"], ["ai0"], 10)


def test_the_input_mode_is_the_stated_one_or_is_refused(emulate, monkeypatch):
    with pytest.raises(InputError, match=r"no input_mode rse\. It has differential"):
        emulate("daq", input_mode="rse").connect()["daq"].configure(2e6, ["ao0"], ["ai0"], 10)
    emulation = emulate("daq", card="6363", input_mode="rse")
    functions = emulation.daqmx._functions
    monkeypatch.setitem(
        functions, "CreateAIVoltageChan", add := Mock(wraps=functions["CreateAIVoltageChan"])
    )
    emulation.connect()["daq"].configure(2e6, ["ao0"], ["ai0"], 10)
    assert add.call_args.args[3] == TerminalConfiguration.RSE.value


def test_an_unfit_card_or_setting_is_refused(emulate):
    daq = emulate("daq", card="6212").connect()["daq"]
    with pytest.raises(InputError, match=r"USB-6212.* at most 250 kHz .* needs 2 MHz"):
        daq.configure(2e6, ["ao0"], ["ai0"], 10)
    with pytest.raises(InputError, match=r"nearest is 190\.11406844 kHz"):
        daq.configure(190e3, ["ao0"], ["ai0"], 10)
    with pytest.raises(InputError, match="no input_range above 10 V"):
        daq.configure(125e3, ["ao0"], ["ai0"], 20)
    with pytest.raises(InstrumentError, match="lacks the set-up's"):
        daq.configure(125e3, ["ao7"], ["ai0"], 10)
    daq.configure(190.11406844e3, ["ao0"], ["ai0"], 10)


def test_a_card_that_another_program_holds_is_refused_and_left_alone(emulate):
    streaming(emulation := emulate("daq"))
    second = emulation.connect()["daq"]
    with pytest.raises(InstrumentError, match="another program"):
        second.configure(2e6, ["ao0"], ["ai0"], 10)
    with pytest.raises(InstrumentError, match="another program"):
        second.make_safe()
    assert emulation.card.playing()


def test_a_missing_card_or_driver_says_what_to_do(emulate, monkeypatch):
    with monkeypatch.context() as patch:
        missing = Mock(side_effect=nidaqmx.errors.DaqNotFoundError(""))
        patch.setattr(lib_importer, "_import_lib", missing)
        with pytest.raises(InstrumentError, match=r"Install it from ni\.com"):
            NiDaq(Mock(), NiDaq.Options())
    emulate("daq").connect()
    with pytest.raises(InstrumentError, match="no NI card Dev2; NI-DAQmx knows Dev1"):
        NiDaq(Mock(), NiDaq.Options(device="Dev2"))
