"""Stops a run whose response is too large, whose input is overloaded, or whose device sticks."""

import numpy as np

from labctl.core.arrays import Columns, Counts, Floats
from labctl.core.errors import Tripped
from labctl.core.units import format_quantity
from labctl.devices.setup import Setup

_SPECTRUM_SAMPLES = 4096
# White noise exceeds this multiple of its median power in one bin of a million.
_ABOVE_NOISE = 20
# A device has stuck when a large response collapses under a steady drive, and stays down.
# These are shares of the trip level and of the response, and numbers of rows of the envelope.
_LARGE, _COLLAPSED = 0.25, 0.1
_ROWS_BEFORE, _ROWS_FALLING, _ROWS_AFTER = 10, 5, 40
_MOST_ROWS = 10_000


class ResponseTrip:
    def __init__(self, setup: Setup, armed: bool) -> None:
        self._setup, self._armed, self._level = setup, armed, setup.trip_level
        self._feedthrough, self._offset = setup.feedthrough, setup.offset
        self.allows_overload = False
        """In a lot, an overload rejects one part, and the lot goes on."""
        self._times: Floats = np.empty(0)
        self._amplitudes: Floats = np.empty(0)
        self._symbol_ends: Floats = np.empty(0)
        self.drive = 0.0
        """The peak of the drive that is playing."""

    def check_overload(self, counts: Counts, rails: tuple[int, int]) -> None:
        is_watched = self._armed and not self.allows_overload
        if is_watched and (counts.min() <= rails[0] or counts.max() >= rails[1]):
            raise Tripped(
                "the input is overloaded, so the drive was stopped. Lower the drive or the "
                "readout's gain, or raise input_range."
            )

    def check_input(self, counts: Counts, scaling: Floats) -> None:
        """Check a block of raw samples, after its rows. The device may swing at any frequency."""
        if self._armed:
            self._check_whole_band(counts, scaling)
            self._check_collapse()
        kept = slice(-(_ROWS_BEFORE + _ROWS_AFTER), None)
        self._times, self._amplitudes = self._times[kept], self._amplitudes[kept]
        self._symbol_ends = self._symbol_ends[self._symbol_ends >= self._times[:1].sum()]

    def check_rows(self, stream: str, columns: Columns) -> None:
        if stream == "envelope":
            amplitudes = np.hypot(columns["x"], columns["y"])
            self._times = np.append(self._times[-_MOST_ROWS:], columns["time"])
            self._amplitudes = np.append(self._amplitudes[-_MOST_ROWS:], amplitudes)
            self.check_volts(float(amplitudes.max()))
        elif stream == "nodes":
            self._symbol_ends = np.append(self._symbol_ends, columns["time"])
        elif stream == "signal":
            self.check_volts(float(np.abs(columns["volts"] - self._offset).max()))

    def check_volts(self, volts: float) -> None:
        if self._armed and volts > self._level + self._feedthrough * self.drive:
            level = _volts(self._level)
            by_travel = self._level != self._setup.limits.response
            limit = f"{self._setup.travel_limit:.0%} of the gap, or {level}" if by_travel else level
            raise Tripped(
                f"the response reached {_volts(volts)}, beyond {limit}, so the drive was stopped. "
                "If feedthrough makes up much of that, state it in the set-up."
            )

    def _check_whole_band(self, counts: Counts, scaling: Floats) -> None:
        zero, slope = scaling[0] - self._offset, scaling[1]
        if max(abs(zero + slope * counts.min()), abs(zero + slope * counts.max())) > self._level:
            length = min(len(counts), _SPECTRUM_SAMPLES)
            starts = np.linspace(0, len(counts) - length, -(-len(counts) // length)).astype(int)
            windows = np.lib.stride_tricks.sliding_window_view(counts, length)[starts]
            steady, swing = _steady_and_swing(zero + slope * windows)
            self.check_volts(swing)
            if steady > self._level + self._feedthrough * self.drive:
                raise Tripped(
                    f"the input stays {_volts(steady)} from its resting level, so the device may "
                    "be stuck, and the drive was stopped. If the readout has a steady offset, "
                    "state it in the set-up as `offset`."
                )

    def _check_collapse(self) -> None:
        """This is all that an AC-coupled readout shows of a pull-in."""
        times, amplitudes = self._times, self._amplitudes
        rows = np.arange(_ROWS_BEFORE, len(times) - _ROWS_AFTER)
        rows = rows[amplitudes[rows] > _LARGE * self._level]
        for row in rows[amplitudes[rows + _ROWS_FALLING] < _COLLAPSED * amplitudes[rows]]:
            first, last = times[row - _ROWS_BEFORE], times[row + _ROWS_AFTER]
            is_steady = not ((first <= self._symbol_ends) & (self._symbol_ends <= last)).any()
            after = amplitudes[row + _ROWS_FALLING : row + _ROWS_AFTER].max()
            if is_steady and after < _COLLAPSED * amplitudes[row]:
                raise Tripped(
                    f"the response fell at once from {_volts(amplitudes[row])} to {_volts(after)} "
                    "under a steady drive, so the device may be stuck, and the drive was stopped."
                )


def _steady_and_swing(windows: Floats) -> tuple[float, float]:
    """The largest mean of any row, and the largest amplitude of all that stands above its noise."""
    taper = np.hanning(windows.shape[1] + 2)[1:-1]
    means = windows @ taper / taper.sum()
    power = np.abs(np.fft.rfft((windows - means[:, np.newaxis]) * taper)) ** 2
    power *= power > _ABOVE_NOISE * np.median(power, axis=1, keepdims=True)
    swings = 2 * np.sqrt(power.sum(axis=1) / (len(taper) * (taper @ taper)))
    return float(np.abs(means).max()), float(swings.max())


def _volts(value: float) -> str:
    return format_quantity(float(value), "V", digits=3)
