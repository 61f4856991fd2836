"""A new acquirer: it drives with the DAQ, and takes one reading by a Fourier sum."""

import numpy as np

import labctl
from labctl.bench import Played


class Boxcar(labctl.Acquirer):
    instruments = ("daq",)

    def can_play(self, step):
        return isinstance(step, labctl.Measure) and step.route == self.name

    def needs(self, step):
        yield "daq", "drive", step.amplitude / abs(self.setup.drive_gain)

    def prepare(self, instruments, needed):
        setup = self.setup
        instruments["daq"].configure(setup.sample_rate, setup.outputs, [setup.input], 10)

    def play(self, tasks, playback):
        daq, rate, phase = playback.instruments["daq"], self.setup.sample_rate, 0.0
        self.prepare(playback.instruments, ())
        for task in tasks:
            step, start = task.action, playback.now()
            phases = phase + 2 * np.pi * step.frequency / rate * np.arange(round(step.dwell * rate))
            daq.write(step.amplitude / self.setup.drive_gain * np.sin(phases)[np.newaxis])
            daq.start()
            volts = daq.read(len(phases))[0] * daq.scaling()[0][1]
            phase, last = phases[-1] + phases[1] - phases[0], slice(-len(phases) // 4, None)
            z = 2j * np.mean(volts[last] * np.exp(-1j * phases[last]))
            yield task.block("envelope", time=playback.now(), x=z.real, y=z.imag)
            yield Played(task, start)


class Analyser(labctl.Acquirer):
    """This one has an instrument of its own."""

    instruments = ("analyser",)
