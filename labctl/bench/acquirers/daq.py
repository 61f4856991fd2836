"""The signal path through a DAQ card: what it can play, and what that asks of the card."""

import math
from collections.abc import Collection, Iterator

from labctl.core.drives import Carrier, Demodulator, tone
from labctl.core.errors import InputError, LimitError
from labctl.core.events import Block, Readings
from labctl.core.recorded import DECIMATION
from labctl.core.steps import Excitation, Play
from labctl.core.units import check_range, format_quantity
from labctl.devices.setup import Setup

from .acquirer import Acquirer, Instruments, Need, Playback, Played, Task
from .daq_timing import CYCLES_PER_SAMPLE, QUEUE_TIME, configure, filter_for

SHORTEST_SYMBOL_SAMPLES = 10
MOST_DEMODULATORS = 32
# The steps that make a carrier are higher than the carrier: by 1.5% at 10 samples a cycle.
_STEP_ALLOWANCE = 1.02


class DaqPath(Acquirer):
    instruments = ("daq",)
    records_transients = True

    def __init__(self, name: str, setup: Setup) -> None:
        super().__init__(name, setup)
        self._samples_played = 0
        self._is_streaming = False

    @property
    def time_limit(self) -> float | None:
        return QUEUE_TIME / 2 if self._is_streaming else None

    def required_keys(self, role: str) -> tuple[str, ...]:
        return "outputs", "input", "drive_gain", "readout_gain"

    def can_play(self, step: Excitation) -> bool:
        return isinstance(step, Play)

    def tone(self, frequency: float, amplitude: float, duration: float, continues: bool) -> Play:
        return Play(tone(frequency, amplitude, duration), continues, route=self.name)

    def check(self, step: Play) -> None:
        setup, drive = self.setup, step.drive
        if isinstance(drive, Carrier):
            self._check_frequency("the carrier's frequency", drive.frequency)
            if (steps := self._highest_step(step)) > setup.limits.drive * _STEP_ALLOWANCE:
                raise LimitError(
                    f"at {format_quantity(drive.frequency, 'Hz')} the DAQ's steps would reach "
                    f"{format_quantity(steps, 'V', digits=3)}, beyond the set-up's drive limit"
                )
        elif len(drive.volts) > (outputs := len(setup.outputs)):
            raise InputError(f"the drive has {len(drive.volts)} outputs, the set-up {outputs}")
        shortest = float((drive.ends[1:] - drive.ends[:-1]).min(initial=drive.ends[0]))
        if shortest < (floor := SHORTEST_SYMBOL_SAMPLES / setup.sample_rate) * (1 - 1e-6):
            check_range("a symbol", shortest, floor, math.inf, "s")
        if step.loopback and setup.loopback is None:
            raise InputError(
                'wire a spare input to the drive, and name it in the set-up: loopback = "ai1"'
            )
        check_range("the number of demodulators", len(step.demodulators), 0, MOST_DEMODULATORS, "")
        for demodulator in step.demodulators:
            self._check_demodulator(demodulator, step)

    def needs(self, step: Play) -> Iterator[Need]:
        yield "daq", "drive", self._highest_step(step) / abs(self.setup.drive_gain)
        if step.loopback:
            yield "daq", "loopback", 1

    def rows(self, step: Play) -> float:
        drive, rate = step.drive, self.setup.sample_rate
        samples = drive.duration * rate
        rows = samples / DECIMATION + len(drive.ends) if isinstance(drive, Carrier) else 0
        rows += samples if step.keep_samples or not isinstance(drive, Carrier) else 0
        filters = (filter_for(each, step.frequency_of_drive, rate) for each in step.demodulators)
        return rows + sum(samples / each.row_step for each in filters)

    def prepare(self, instruments: Instruments, needed: Collection[str]) -> None:
        configure(instruments["daq"], self.setup, "loopback" in needed)

    def play(
        self, tasks: Iterator[Task], playback: Playback
    ) -> Iterator[Block | Played | Readings]:
        from .daq_stream import DaqStream

        stream = DaqStream(self.setup, playback, playback.first_sample + self._samples_played)
        for item in stream.play(tasks):
            self._is_streaming = True
            yield item
        self._samples_played, self._is_streaming = stream.sample - playback.first_sample, False

    def _highest_step(self, step: Play) -> float:
        angle = math.pi * step.frequency_of_drive / self.setup.sample_rate
        return step.peak * (angle / math.sin(angle) if angle else 1)

    def _check_frequency(self, what: str, frequency: float) -> None:
        low, high = (share * self.setup.sample_rate for share in CYCLES_PER_SAMPLE)
        check_range(what, frequency, low, high, "Hz")

    def _check_demodulator(self, demodulator: Demodulator, step: Play) -> None:
        setup, name = self.setup, f"the demodulator {demodulator.name}"
        inputs = (setup.input, *(() if step.loopback else setup.extra_inputs))
        if demodulator.input not in (None, *inputs):
            raise InputError(f"{name} reads {demodulator.input}: add that to extra_inputs")
        if not (frequency := demodulator.frequency_for(step.frequency_of_drive)):
            raise InputError(f"{name} needs a frequency, because the drive has no carrier")
        self._check_frequency(f"the frequency of {name}", frequency)
        filter_for(demodulator, step.frequency_of_drive, setup.sample_rate)
