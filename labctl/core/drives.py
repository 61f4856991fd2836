"""What a `Play` step plays and demodulates, as data. Amplitudes are peak volts at the device."""

import math
import re
from dataclasses import KW_ONLY, dataclass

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
        return abs(self.volts.item()) if self.volts.size == 1 else float(np.abs(self.volts).max())


@dataclass(frozen=True, eq=False)
class Carrier(_Symbols):
    """A sine whose amplitude steps from symbol to symbol, without a jump in phase.

    Parameters
    ----------
    frequency : float or str
        The carrier's frequency.
    amplitudes : array_like
        The peak volts of each symbol.
    durations : float or array_like
        The seconds for all symbols, or for each.
    offsets : array_like, optional
        Hertz that detune each symbol, by up to the demodulator's bandwidth. The response is still
        demodulated at `frequency`, and the next drive takes up that frequency's phase.

    Examples
    --------
    >>> labctl.Carrier("189 kHz", [0.1, 0.3, 0.2], 1e-3).peak
    0.3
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
    """Steady voltages, whose response is recorded sample by sample.

    Parameters
    ----------
    volts : array_like
        A row for each output, and a column for each symbol.
    durations : float or array_like
        The seconds for all symbols, or for each.

    Examples
    --------
    >>> labctl.Levels([[1.6, 0], [0, 0]], 1e-3).duration
    0.002
    """

    def __init__(self, volts: ArrayLike, durations: ArrayLike) -> None:
        rows = np.array(volts, dtype=float, ndmin=2)
        if rows.ndim > 2:
            raise InputError("levels need a row for each output and a column for each symbol")
        super().__init__(rows, durations)


Drive = Carrier | Levels


@dataclass(frozen=True)
class Demodulator:
    """An envelope that a `Play` records beside the response at its carrier's frequency.

    Parameters
    ----------
    name : str
        The analysis finds the envelope as `unit.demodulated(name)`, and the run file has it as the
        stream `demodulator_NAME`.
    input : str, optional
        The set-up's `input`, which is the default, or one of its `extra_inputs`.
    harmonic : int
        The multiple of the carrier's frequency at which to demodulate.
    frequency : float, optional
        A fixed frequency in hertz, in place of a harmonic.
    bandwidth : float, optional
        The hertz to either side that pass the filter. By default it is as wide as it can be.
    rate : float, optional
        The rows that are recorded each second. By default there are about four for each hertz of
        bandwidth.

    Examples
    --------
    >>> labctl.Demodulator("second", harmonic=2, bandwidth=500).frequency_for(189e3)
    378000.0
    """

    name: str
    _: KW_ONLY
    input: str | None = None
    harmonic: int = 1
    frequency: float | None = None
    bandwidth: float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_]{1,40}", str(self.name)):
            raise InputError(
                f"name a demodulator with letters, digits and _, not {self.name!r:.60}"
            )
        if not isinstance(self.harmonic, int) or self.harmonic < 1:
            raise InputError(
                "a demodulator's harmonic is a whole number from 1; or give a frequency"
            )
        if self.frequency is not None and self.harmonic != 1:
            raise InputError("a demodulator takes a harmonic or a frequency, but not both")
        for key in ("frequency", "bandwidth", "rate"):
            if (given := getattr(self, key)) is not None:
                if not 0 < (hertz := in_si(given, "Hz")) < math.inf:
                    raise InputError(f"a demodulator's {key} must be positive")
                object.__setattr__(self, key, hertz)

    def frequency_for(self, carrier: float) -> float:
        return self.frequency or self.harmonic * carrier


def tone(frequency: Quantity, amplitude: Quantity, duration: Quantity) -> Carrier:
    """Describe a steady sine.

    Parameters
    ----------
    frequency, amplitude, duration : float or str
        Numbers in SI units, or text with units. The amplitude is in peak volts.

    Returns
    -------
    Carrier

    Examples
    --------
    >>> labctl.tone("189 kHz", "100 mV", "20 ms").frequency
    189000.0
    """
    return Carrier(in_si(frequency, "Hz"), [in_si(amplitude, "V")], in_si(duration, "s"))


def burst(frequency: Quantity, amplitude: Quantity, on: Quantity, off: Quantity) -> Carrier:
    """Describe a steady sine, and then a silence during which the response is still recorded.

    Parameters
    ----------
    frequency, amplitude : float or str
        Numbers in SI units, or text with units. The amplitude is in peak volts.
    on, off : float or str
        The durations of the sine and of the silence.

    Returns
    -------
    Carrier

    Examples
    --------
    >>> labctl.burst(189e3, 0.1, on="20 ms", off="30 ms").duration
    0.05
    """
    durations = [in_si(on, "s"), in_si(off, "s")]
    return Carrier(in_si(frequency, "Hz"), [in_si(amplitude, "V"), 0.0], durations)


def decay_time(f0: float, q: float) -> float:
    """Return the time in which a free resonator's amplitude falls by a factor of e."""
    return q / (np.pi * f0)
