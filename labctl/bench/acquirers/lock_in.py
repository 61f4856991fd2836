"""The signal path from a function generator through the device to a lock-in amplifier."""

import math
from collections.abc import Iterator

from labctl.core.events import Block, Readings
from labctl.core.steps import Measure

from .acquirer import Acquirer, Need, Playback, Played, Task

# The device gets the rest of a dwell to settle before the lock-in's filter has to.
_FILTER_SHARE = 0.5


class LockInPath(Acquirer):
    instruments = ("generator", "lock_in")

    @property
    def drives(self) -> tuple[str, ...]:
        return ("generator",)

    def required_keys(self, role: str) -> tuple[str, ...]:
        return ("generator_gain",) if role == "generator" else ("readout_gain",)

    def needs(self, step: Measure) -> Iterator[Need]:
        yield "generator", "frequency", step.frequency
        yield "lock_in", "frequency", step.frequency
        if step.amplitude:
            yield "generator", "amplitude", step.amplitude / abs(self.setup.generator_gain)

    def play(
        self, tasks: Iterator[Task], playback: Playback
    ) -> Iterator[Block | Played | Readings]:
        generator, lock_in = (playback.instruments[role] for role in self.instruments)
        gain, dwell_set, amplitude = self.setup.generator_gain, None, 0.0
        # An inverting amplifier turns the drive's phase, which the lock-in's reference lacks.
        input_gain = self.setup.input_gain * math.copysign(1, gain)
        for task in tasks:
            step = task.action
            assert isinstance(step, Measure)
            if step.dwell != dwell_set:
                lock_in.set_settling_time(_FILTER_SHARE * (dwell_set := step.dwell))
            start = playback.now()
            generator.set_sine(step.frequency, abs(step.amplitude / gain))
            if step.amplitude != amplitude:
                yield Readings({"drive": (amplitude := step.amplitude)})
            playback.wait(step.dwell)
            if task.unit is not None or not lock_in.by_hand:
                response = lock_in.response(step.frequency) / input_gain
                yield task.block("envelope", time=playback.now(), x=response.real, y=response.imag)
            yield Played(task, start)
