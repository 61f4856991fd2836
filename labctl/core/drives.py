"""What the DAQ plays, described as data. Amplitudes are peak volts at the device."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats
from .errors import InputError
from .units import Quantity, in_si


@dataclass(frozen=True, eq=False)
class _Symbols:
    """Values held one after another, the last axis of `volts` running over the symbols."""

    volts: Floats
    ends: Floats

    def __init__(self, volts: Floats, durations: ArrayLike) -> None:
        count = volts.shape[-1]
        seconds = np.asarray(durations, dtype=float)
        if count == 0 or seconds.shape not in ((), (count,)):
            raise InputError("a drive needs at least one symbol, and one duration for all or each")
        if not (np.isfinite(volts).all() and np.isfinite(seconds).all() and (seconds > 0).all()):
            raise InputError("a drive needs finite voltages and positive, finite durations")
        ends = np.cumsum(seconds) if seconds.ndim else seconds * np.arange(1, count + 1)
        volts.flags.writeable = ends.flags.writeable = False
        object.__setattr__(self, "volts", volts)
        object.__setattr__(self, "ends", ends)

    @property
    def duration(self) -> float:
        return float(self.ends[-1])

    @property
    def peak(self) -> float:
        return float(np.abs(self.volts).max())


@dataclass(frozen=True, eq=False)
class Carrier(_Symbols):
    """A sine whose amplitude steps from symbol to symbol, without a jump in phase.

    `offsets` detune each symbol, by up to the demodulator's bandwidth. The response is still
    demodulated at `frequency`, and the next drive takes up that frequency's phase.
    """

    frequency: float
    offsets: Floats | None

    def __init__(
        self,
        frequency: Quantity,
        amplitudes: ArrayLike,
        durations: ArrayLike,
        offsets: ArrayLike | None = None,
    ) -> None:
        super().__init__(np.array(amplitudes, dtype=float).ravel(), durations)
        object.__setattr__(self, "frequency", float(in_si(frequency, "Hz")))
        if offsets is not None:
            offsets = np.array(offsets, dtype=float)
            if (
                offsets.shape != self.volts.shape
                or not (np.abs(offsets) < self.frequency / 2).all()
            ):
                raise InputError(
                    "a carrier takes an offset for each symbol, within half its frequency"
                )
            offsets.flags.writeable = False
        object.__setattr__(self, "offsets", offsets)


class Levels(_Symbols):
    """Steady voltages, a row for each output. The response is recorded without demodulation."""

    def __init__(self, volts: ArrayLike, durations: ArrayLike) -> None:
        rows = np.array(volts, dtype=float, ndmin=2)
        if rows.ndim > 2:
            raise InputError("levels need a row for each output and a column for each symbol")
        super().__init__(rows, durations)


Drive = Carrier | Levels


def tone(frequency: Quantity, amplitude: Quantity, duration: Quantity) -> Carrier:
    """A steady sine."""
    return Carrier(in_si(frequency, "Hz"), [in_si(amplitude, "V")], in_si(duration, "s"))


def burst(frequency: Quantity, amplitude: Quantity, on: Quantity, off: Quantity) -> Carrier:
    """A steady sine, then silence during which the response is still recorded."""
    durations = [in_si(on, "s"), in_si(off, "s")]
    return Carrier(in_si(frequency, "Hz"), [in_si(amplitude, "V"), 0.0], durations)


def decay_time(f0: float, q: float) -> float:
    """Return the time in which a free resonator's amplitude falls by a factor of e."""
    return q / (np.pi * f0)
