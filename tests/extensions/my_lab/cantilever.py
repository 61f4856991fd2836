"""A new device, whose stiffness rises with the magnetic field, and an experiment for it."""

import math
from typing import ClassVar

import labctl


class Cantilever(labctl.EquationDevice):
    class Constants(labctl.EquationDevice.Constants):
        f0: labctl.Hertz = 20e3
        q: float = 100
        compliance: float = 0.002
        """The static travel for one volt, as a share of the gap."""

    @staticmethod
    def derivatives(state, drive, p):
        w = 2 * math.pi * p.f0 * (1 + 0.01 * p.field)
        return state[1], w**2 * (p.compliance * drive[0] - state[0]) - w / p.q * state[1]

    @staticmethod
    def readout(state, drive, p):
        return 2.0 * state[0]


class Point(labctl.Row):
    table: ClassVar[str] = "points"
    field: float
    amplitude: labctl.Volts


class Response(labctl.Result):
    amplitude: labctl.Volts


class Tap(labctl.Experiment):
    """Drive the cantilever, and record its amplitude beside the field."""

    device = "cantilever"
    tables = (Point,)
    vac: labctl.DriveVolts = 1
    repeats: int = 1

    def plan(self):
        for _ in range(self.repeats):
            drive = labctl.tone(self.setup.model.f0, self.vac, 0.03)
            yield labctl.Together(labctl.Play(drive), labctl.Read("field"))

    def analyse(self, recording):
        for unit in recording:
            amplitude = abs(unit.envelope.between(0.02, 0.028).values.mean())
            yield Point(field=unit.readings["field"], amplitude=amplitude)
            yield Response(amplitude=amplitude)
