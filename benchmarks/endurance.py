"""The memory of both processes over an hour of bench time, demodulated and logged."""

import tempfile
from typing import ClassVar

import psutil

import labctl

from .measuring import megabytes_of, report

UNITS, SECONDS = 14_400, 0.25


class Level(labctl.Row):
    table: ClassVar[str] = "levels"
    amplitude: labctl.Volts


class Latest(labctl.Result):
    amplitude: labctl.Volts


class Hour(labctl.Experiment):
    tables = (Level,)

    def plan(self):
        yield labctl.Set(bias=30, pressure=100)
        for n in range(UNITS):
            yield labctl.Play(
                labctl.Carrier(190e3, self.rng(n).uniform(0, 0.3, 100), SECONDS / 100)
            )

    def analyse(self, recording):
        for unit in recording:
            amplitude = float(abs(unit.envelope.values).mean())
            yield from (Level(amplitude=amplitude), Latest(amplitude=amplitude))


def main(options):
    memory = {}

    def mark(event):
        if (
            isinstance(event, labctl.events.Progress)
            and (minute := int(event.done * SECONDS / 60)) not in memory
        ):
            memory[minute] = megabytes_of(psutil.Process())

    with tempfile.TemporaryDirectory() as folder, labctl.Bench(listener=mark) as bench:
        bench.run(Hour, out=folder)
    measured = ", ".join(f"{memory[minute]:.0f}" for minute in (5, 20, 40, 59))
    report("After 5, 20, 40 and 59 minutes", f"{measured} MB", "5%", memory[59] < 1.05 * memory[5])
