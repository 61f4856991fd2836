"""NI cards, such as the X Series 6366: outputs and inputs, streaming on one timebase."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import nidaqmx
import numpy as np
from nidaqmx.constants import (
    AcquisitionType,
    DataJustification,
    RegenerationMode,
    TaskMode,
    TerminalConfiguration,
)
from nidaqmx.errors import DaqError, Error
from nidaqmx.stream_readers import AnalogSingleChannelReader, AnalogUnscaledReader
from nidaqmx.stream_writers import AnalogMultiChannelWriter
from nidaqmx.system import Device, PhysicalChannel, System
from pydantic import Field

from labctl.bench import Backend, Station
from labctl.core.arrays import Counts, Floats
from labctl.core.errors import InputError, InstrumentError
from labctl.core.parameters import Declared
from labctl.core.units import format_quantity

from .ni_errors import RESERVED, UNSUPPORTED, explained

_OUTPUT_BUFFER = 2.0
_INPUT_BUFFER = 4.0
_TIMEOUT = 1.0
_RESTING_VOLTS = 0.02
_CONTINUOUS = AcquisitionType.CONTINUOUS
_COUNT_BITS = 16
_INPUT_MODES = {
    "differential": TerminalConfiguration.DIFF,
    "pseudo-differential": TerminalConfiguration.PSEUDO_DIFF,
    "rse": TerminalConfiguration.RSE,
    "nrse": TerminalConfiguration.NRSE,
}


class NiDaq(Backend):
    class Options(Declared):
        device: str = Field("Dev1", pattern=r"^[\w-]+$")
        """The card's name in NI MAX."""
        input_mode: Literal["differential", "pseudo-differential", "rse", "nrse"] = "differential"

    def __init__(self, station: Station, options: Options) -> None:
        super().__init__(station, options)
        self._name = name = options.device
        self._output: Any = None
        self._input: Any = None
        self._streaming = False
        self._shares_clock = True
        self._rails = super().rails()
        self._settings: dict[str, object] = {}
        self._scaling: list[tuple[float, ...]] = []
        with explained(name):
            cards = System.local().devices.device_names
            if name.lower() not in map(str.lower, cards):
                raise InstrumentError(
                    f"there is no NI card {name}; NI-DAQmx knows {', '.join(cards) or 'none'}. "
                    "Check its cable and power, and its name in the bench file."
                )
            self._card = card = Device(name)
            if card.is_simulated:
                raise InstrumentError(f"{name} is simulated by NI MAX, and gives made-up data")
            self._identity = f"NI {card.product_type}, serial {card.serial_num:X}"
            self._all_outputs = card.ao_physical_chans.channel_names
            ends = card.ao_voltage_rngs or [0.0]
            self._output_range = {"min_val": min(ends), "max_val": max(ends)}

    def identity(self) -> str:
        return self._identity

    def settings(self) -> dict[str, object]:
        return {"device": self._name, **self._settings}

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"drive": (self._output_range["min_val"], self._output_range["max_val"])}

    def live_output(self) -> str:
        """Measure the outputs through the card's internal channels, if it has them."""
        if self._streaming:
            return "a stream"
        self.close()
        levels = []
        for output in (channel.rpartition("/")[2] for channel in self._all_outputs):
            with suppress(Error), nidaqmx.Task() as task:
                task.ai_channels.add_ai_voltage_chan(
                    f"{self._name}/_{output}_vs_aognd", min_val=-10, max_val=10
                )
                volts = AnalogSingleChannelReader(task.in_stream).read_one_sample(_TIMEOUT)
                if abs(volts) > _RESTING_VOLTS:
                    levels.append(f"{format_quantity(volts, 'V', digits=3)} on {output}")
        return " and ".join(levels)

    def configure(
        self, rate: float, outputs: Sequence[str], inputs: Sequence[str], volts: float
    ) -> None:
        self.close()
        try:
            with explained(self._name):
                self._check_fit(rate, len(inputs), volts)
                self._check_input_mode(inputs)
                self._configure_output(rate, outputs)
                try:
                    self._configure_input(rate, inputs, volts, shared_clock=True)
                except DaqError as error:
                    if error.error_code not in UNSUPPORTED:
                        raise
                    self._input.close()
                    self._configure_input(rate, inputs, volts, shared_clock=False)
        except BaseException:
            self.close()
            raise

    def scaling(self) -> Sequence[Sequence[float]]:
        return self._scaling

    def rails(self) -> tuple[int, int]:
        return self._rails

    def write(self, samples: Floats) -> None:
        with explained(self._name):
            self._writer.write_many_sample(np.ascontiguousarray(samples, np.float64), _TIMEOUT)

    def start(self) -> None:
        """The task that waits for the other goes first, so both count from one edge."""
        tasks = self._input, self._output
        with explained(self._name):
            self._streaming = True
            for task in tasks if self._shares_clock else reversed(tasks):
                task.start()

    def read(self, count: int) -> Counts:
        counts = np.empty((len(self._scaling), count), np.int16)
        with explained(self._name):
            try:
                self._reader.read_int16(counts, count, count / self._rate + _TIMEOUT)
            except DaqError:
                # An underflow stops the shared clock, and shows here as a timeout. This raises it.
                self._output.is_task_done()
                raise
            if not self._shares_clock:
                # On its own clock, the input would go on past an underflow.
                self._output.is_task_done()
        return counts

    def make_safe(self) -> None:
        """A stopped output keeps its last sample, so each is then written to zero."""
        _close(self._output)
        self._output = None
        try:
            with explained(self._name):
                try:
                    self._write_zeros()
                except DaqError as error:
                    # The last resort, and not while another program has the card.
                    if error.error_code == RESERVED:
                        raise
                    self._card.reset_device()
        finally:
            self.close()

    def close(self) -> None:
        _close(self._output)
        _close(self._input)
        self._output = self._input = None
        self._streaming = False

    def _write_zeros(self) -> None:
        if self._all_outputs:
            with nidaqmx.Task() as task:
                task.ao_channels.add_ao_voltage_chan(
                    ",".join(self._all_outputs), **self._output_range
                )
                writer = AnalogMultiChannelWriter(task.out_stream, auto_start=True)
                writer.write_one_sample(np.zeros(len(self._all_outputs)), _TIMEOUT)

    def _check_fit(self, rate: float, inputs: int, volts: float) -> None:
        """With one input in use, a card that shares its converter is as good as any."""
        card = self._card
        if inputs > 1 and not card.ai_simultaneous_sampling_supported:
            raise InputError(
                f"the {self._identity} reads its inputs in turn, which shifts their phases. "
                "Leave out extra_inputs, or use a card such as the 6366."
            )
        clocked = self._all_outputs and card.ao_samp_clk_supported
        fastest = min(card.ao_max_rate if clocked else 0, card.ai_max_single_chan_rate)
        if rate > fastest * (1 + 1e-6):
            raise InputError(
                f"the {self._identity} streams at most {format_quantity(fastest, 'Hz', 4)} both "
                f"ways, and the set-up needs {format_quantity(rate, 'Hz')}. Use a faster card, "
                "such as the 6366, or the generator and the lock-in."
            )
        if volts > (widest := max(card.ai_voltage_rngs)):
            raise InputError(f"the {self._identity} has no input_range above {widest:g} V")

    def _check_input_mode(self, inputs: Sequence[str]) -> None:
        for name in inputs:
            offered = PhysicalChannel(f"{self._name}/{name}").ai_term_cfgs
            modes = [mode for mode, wiring in _INPUT_MODES.items() if wiring in offered]
            if self.options.input_mode not in modes:
                raise InputError(
                    f"{name} of the {self._identity} has no input_mode {self.options.input_mode}. "
                    f"It has {' and '.join(modes)}."
                )

    def _configure_output(self, rate: float, outputs: Sequence[str]) -> None:
        self._output = task = nidaqmx.Task()
        for output in outputs:
            task.ao_channels.add_ao_voltage_chan(f"{self._name}/{output}", **self._output_range)
        task.timing.cfg_samp_clk_timing(rate, sample_mode=_CONTINUOUS)
        # The card's stated rate is for one output. A card that cannot say more refuses below.
        with suppress(DaqError):
            if rate > (fastest := task.timing.samp_clk_max_rate) * (1 + 1e-6):
                raise InputError(
                    f"with {len(outputs)} outputs, the {self._identity} streams at most "
                    f"{format_quantity(fastest, 'Hz', 4)}, and the set-up needs "
                    f"{format_quantity(rate, 'Hz')}. Lower its sample_rate."
                )
        # Otherwise a late writer would let old samples play again, and a hung one for ever.
        task.out_stream.regen_mode = RegenerationMode.DONT_ALLOW_REGENERATION
        task.out_stream.output_buf_size = _even(_OUTPUT_BUFFER * rate)
        _check_rate(task, rate)
        task.control(TaskMode.TASK_RESERVE)
        self._writer, self._rate = AnalogMultiChannelWriter(task.out_stream, auto_start=False), rate

    def _configure_input(
        self, rate: float, inputs: Sequence[str], volts: float, shared_clock: bool
    ) -> None:
        self._input = task = nidaqmx.Task()
        self._shares_clock = shared_clock
        channels = [
            task.ai_channels.add_ai_voltage_chan(
                f"{self._name}/{name}", "", _INPUT_MODES[self.options.input_mode], -volts, volts
            )
            for name in inputs
        ]
        clock = self._output.timing.samp_clk_term if shared_clock else ""
        task.timing.cfg_samp_clk_timing(rate, clock, sample_mode=_CONTINUOUS)
        if not shared_clock:
            _check_rate(task, rate)
            trigger = f"/{self._name}/ai/StartTrigger"
            self._output.triggers.start_trigger.cfg_dig_edge_start_trig(trigger)
            self._output.control(TaskMode.TASK_RESERVE)
        task.in_stream.input_buf_size = _even(_INPUT_BUFFER * rate)
        # A bad setting may show only now.
        task.control(TaskMode.TASK_COMMIT)
        self._rails = self._rails_of(channels[0])
        self._reader = AnalogUnscaledReader(task.in_stream)
        self._scaling = [tuple(channel.ai_dev_scaling_coeff) for channel in channels]
        self._settings = {
            "rate": self._output.timing.samp_clk_rate,
            "range": channels[0].ai_rng_high,
            "scaling": self._scaling,
            "bits": int(channels[0].ai_resolution),
            "input_mode": self.options.input_mode,
            "input_clock": clock or "its own, and its start triggers the output",
        }

    def _rails_of(self, channel: Any) -> tuple[int, int]:
        bits = int(channel.ai_resolution)
        if channel.ai_raw_samp_size > _COUNT_BITS:
            raise InputError(
                f"the {self._identity} has {bits} bits, and labctl records at most {_COUNT_BITS}"
            )
        is_shifted = channel.ai_raw_samp_justification == DataJustification.LEFT
        step, half = 1 << (_COUNT_BITS - bits if is_shifted else 0), 1 << (bits - 1)
        return -half * step, (half - 1) * step


def _check_rate(task: Any, rate: float) -> None:
    """The card changes in silence any rate that its timebase does not divide to."""
    if not math.isclose(actual := task.timing.samp_clk_rate, rate, rel_tol=1e-9):
        raise InputError(
            f"the card cannot make a sample_rate of {format_quantity(rate, 'Hz', 11)}. "
            f"The nearest is {format_quantity(actual, 'Hz', 11)}."
        )


def _close(task: Any) -> None:
    if task is not None:
        # Closing reports any error that the stream has had.
        with suppress(Error):
            task.close()


def _even(samples: float) -> int:
    return 2 * math.ceil(samples / 2)
