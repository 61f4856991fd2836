"""The loopback calibration of a set-up's drive gain and delay."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from labctl import (
    Axis,
    DriveVolts,
    Experiment,
    Hertz,
    Line,
    Play,
    Plot,
    Recording,
    Result,
    Row,
    Seconds,
    Step,
    tone,
)
from labctl.core.arrays import Complexes, Floats
from labctl.core.units import Radians, format_quantity

# In cycles a sample, and close enough together to follow the phase of a long delay.
_TONES = np.geomspace(1 / 1000, 1 / 10, 16)
_SAMPLES = 100_000
_SHARE_OF_LIMIT = 0.02
# Where the amplifier is still flat, and the stepped output's images do not matter.
_FLAT_TONES = 6
# Of the converters, in gain and in radians. Averaging does not reduce it.
_CARD_ERROR = 5e-4
_GAIN_TOLERANCE = 0.02
_DELAY_TOLERANCE = 0.05
_FLATNESS = 0.05


class Tone(Row):
    table: ClassVar[str] = "tones"
    frequency: Hertz
    gain: float
    phase: Radians


class LoopbackResult(Result):
    gain: float = math.nan
    """For the set-up's `drive_gain`."""
    gain_error: float = math.nan
    delay: Seconds = math.nan
    """For the set-up's `delay`."""
    delay_error: Seconds = math.nan
    warnings: list[str] = Field(default_factory=list)

    frequency: np.ndarray
    transfer: np.ndarray

    def plots(self) -> Sequence[Plot]:
        axis, phase = Axis("Frequency", "Hz"), np.degrees(np.unwrap(np.angle(self.transfer)))
        return [
            Plot("Gain", [Line(self.frequency, np.abs(self.transfer))], axis, Axis("Gain")),
            Plot("Phase", [Line(self.frequency, phase)], axis, Axis("Phase", "deg")),
        ]


class Loopback(Experiment):
    """Measure the drive's gain and delay, through the set-up's loopback input.

    Wire that input to the drive, behind its amplifier. Until the gain is known, take the device
    out. Copy the results into the set-up's drive_gain and delay.
    """

    device = None
    tables = (Tone,)

    vac: DriveVolts | None = Field(None, ge=1e-6)
    """The tones' peak amplitude. Default: 2% of the set-up's drive limit."""

    def plan(self) -> Iterator[Step]:
        rate = self.setup.sample_rate
        for cycles in _TONES.tolist():
            yield Play(tone(cycles * rate, self._volts, _SAMPLES / rate), loopback=True)

    def analyse(self, recording: Recording) -> Iterator[LoopbackResult | Tone]:
        setup = self.setup
        frequency, duration = _TONES * setup.sample_rate, _SAMPLES / setup.sample_rate
        # The engine has taken the stated gain and delay out, so they are put back.
        stated = setup.drive_gain * np.exp(-2j * math.pi * _TONES * setup.delay_samples)
        transfer, clipped = np.empty(len(_TONES), complex), False
        for unit in recording:
            n, steady = unit.number, unit.envelope.between(0.2 * duration, 0.9 * duration)
            transfer[n] = stated[n] * steady.values.mean() / self._volts
            clipped |= unit.clipped
            yield Tone(frequency=frequency[n], gain=abs(transfer[n]), phase=np.angle(transfer[n]))
            yield LoopbackResult(frequency=frequency[: n + 1], transfer=transfer[: n + 1])
        found = (
            {"warnings": ["The input clipped. Lower vac."]}
            if clipped
            else self._fit(frequency, transfer)
        )
        yield LoopbackResult.model_validate({"frequency": frequency, "transfer": transfer, **found})

    def _fit(self, frequency: Floats, transfer: Complexes) -> dict[str, object]:
        sign = math.copysign(1, transfer[0].real)
        flat = np.abs(transfer[:_FLAT_TONES])
        gain, gain_error = sign * flat.mean(), flat.std(ddof=1) / math.sqrt(_FLAT_TONES)
        turns = -np.unwrap(np.angle(sign * transfer)) / math.tau
        (delay,), (misfit,), *_ = np.linalg.lstsq(frequency[:, np.newaxis], turns)
        scatter = math.sqrt(misfit / (len(turns) - 1))
        if scatter > 0.02 or gain_error > 0.05 * abs(gain):
            input = self.setup.loopback
            return {"warnings": [f"{input} does not follow the drive. Check its cable."]}
        floor = _CARD_ERROR / (math.tau * frequency[-1])
        return {
            "gain": gain,
            "gain_error": math.hypot(gain_error, _CARD_ERROR * gain),
            "delay": delay,
            "delay_error": math.hypot(scatter / np.linalg.norm(frequency), floor),
            "warnings": list(self._advice(gain, delay, abs(transfer[-1] / gain), frequency[-1])),
        }

    def _advice(self, gain: float, delay: float, droop: float, highest: float) -> Iterator[str]:
        setup = self.setup
        if abs(gain / setup.drive_gain - 1) > _GAIN_TOLERANCE:
            yield (
                f"The device gets {gain / setup.drive_gain:.3g} times the volts that labctl "
                f"intends. Confirm that with a scope, as a wrong loopback_gain looks the same. "
                f"Then write drive_gain = {gain:.4g} in the set-up."
            )
        if abs(delay * setup.sample_rate - setup.delay_samples) > _DELAY_TOLERANCE:
            yield f'Write delay = "{format_quantity(max(delay, 0), "s", 4)}" in the set-up.'
        if abs(droop - 1) > _FLATNESS:
            yield (
                f"At {format_quantity(highest, 'Hz')} the gain is {droop:.0%} of that at low "
                "frequencies. The table `tones` gives it near your device's frequency."
            )

    @property
    def _volts(self) -> float:
        return self.vac or _SHARE_OF_LIMIT * self.setup.limits.drive
