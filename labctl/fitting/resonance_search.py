"""Finds a resonance with short chirps, and measures it with drives that adapt to the device.

The envelope fit and the demodulator load Numba, and so are imported on first use.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from labctl.core.arrays import Complexes, Floats
from labctl.core.drives import Carrier, decay_time, tone
from labctl.core.errors import InputError, NoResult
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Play, Step
from labctl.core.units import format_quantity, round_significant

from .decay_window import block_means
from .sweep_curve import fit_sweep_curve

if TYPE_CHECKING:
    from .envelope import EnvelopeFit, Record

# In units of the envelope's rows: the demodulator's flat band, and the parts of a search's record.
_HALF_BAND = 0.15
_QUIET, _CHIRP, _LISTEN, _TAPER = 4, 100, 200, 6
_MOST_SYMBOLS = 400
_MOST_BANDS = 2000
_SLOWER = (12, 100)
# In decay times.
_DRIVEN, _FREE = 6, 4
_SHORTEST, _LONGEST = 0.02, 60.0
_ROUNDS = 9
_USUAL_CHIRPS = 4
_LOWEST_SIGNAL_TO_NOISE = 12.0
# The peak's shift is kept within this many half-widths, and this share of f0.
_BEND, _SHIFT = 3.0, 0.004
_SHARE_OF_RANGE = 0.3
# Both drive and response are faded by this many e-folds. That widens every line by a known amount,
# and lets a record end while the device still rings.
_FADING = 3.5
_AROUND = 60
_LOWEST_BUMP = 7.0


class ResonatorSetup(Protocol):
    """What the search needs to know of a set-up."""

    @property
    def resonance(self) -> float: ...
    @property
    def q(self) -> float: ...
    @property
    def sample_rate(self) -> float: ...
    @property
    def trip_level(self) -> float: ...
    @property
    def input_range(self) -> float: ...
    @property
    def readout_gain(self) -> float: ...


class Recording(Protocol):
    """What the search needs of a run: a way to play further steps."""

    def stage(self, steps: Callable[[], Iterable[Step]], last: bool) -> Iterable[RecordedUnit]: ...


class NoResonance(NoResult):
    """No resonance stands out of the noise."""


class Measured(NamedTuple):
    fit: "EnvelopeFit"
    records: "list[Record]"


def range_around(setup: ResonatorSetup, share: float) -> tuple[float, float]:
    reach = min(0.4, max(share, 3 / setup.q)) * setup.resonance
    return setup.resonance - reach, setup.resonance + reach


class ResonanceSearch:
    """A search whose drives never exceed `volts`. Each is chosen from what the last one showed."""

    def __init__(self, setup: ResonatorSetup, volts: float, may_widen: bool = False) -> None:
        self._setup, self._volts, self._may_widen = setup, volts, may_widen

    def outlook(self, low: float, high: float) -> Iterator[Step]:
        """Yield the first search, and silence for the usual length of the measurement."""
        yield from map(Play, self._search_drives(low, high, self._volts / 10, 1)[0])
        setup = self._setup
        chirp = (_DRIVEN + _FREE) * decay_time(setup.resonance, setup.q)
        yield from self.silence(_USUAL_CHIRPS * min(max(chirp, _SHORTEST), _LONGEST))

    def silence(self, seconds: float) -> Iterator[Step]:
        """Yield silence, which stands in an outlook for drives that are yet to be chosen."""
        count, rate = math.ceil(seconds / _LONGEST), self._setup.sample_rate
        return (Play(tone(rate / 100, 0, max(seconds / count, 10 / rate))) for _ in range(count))

    def find(self, recording: Recording, low: float, high: float) -> "EnvelopeFit":

        middle, ceiling = (low + high) / 2, self._setup.sample_rate / 4.1
        # A broad peak does not show both its sides in a narrow range. But a range that the user
        # chose may be meant to keep clear of another mode.
        wider = min(low, 0.94 * middle), min(max(high, 1.06 * middle), max(high, ceiling))
        ranges = [(low, high), *[wider] * self._may_widen]
        tries = [(*span, self._volts / n, 1) for span in ranges for n in (10, 3, 1)]
        # A narrow line that is driven weakly needs a slow chirp.
        tries += [(low, high, self._volts, n) for n in _SLOWER]
        for attempt in dict.fromkeys(tries):
            drives, half_bands = self._search_drives(*attempt)
            if attempt[-1] > 1 and sum(drive.duration for drive in drives) > _LONGEST:
                break
            found = _locate_resonance(self.play(recording, drives), half_bands)
            # Another bias moves the resonance by more than the default range.
            if (
                found
                and attempt[0] - found.f0 / found.q < found.f0 < attempt[1] + found.f0 / found.q
            ):
                return found
        span = " and ".join(format_quantity(end, "Hz", 6) for end in (low, high))
        raise NoResonance(
            f"no resonance stands out between {span}. Widen the range, or raise vac or vdc."
        )

    def measure(
        self,
        recording: Recording,
        known: "EnvelopeFit",
        q_error: float,
        duffing_error: float = math.inf,
    ) -> Measured:
        """Go on until these relative errors are reached, or neither time nor drive can be added."""
        from .envelope import fit_envelope

        repeats, best = 1, None
        volts = min(self._volts / 3, 0.01 * self._largest_response / self._response_per_volt(known))
        for _ in range(_ROUNDS):
            records = self.play(recording, self._chirps(known, volts, repeats))
            try:
                fit = fit_envelope(records, known)
            except (ArithmeticError, ValueError):
                fit = None
            if (
                fit is None
                or fit.signal_to_noise < _LOWEST_SIGNAL_TO_NOISE
                or fit.q_error > 0.3 * fit.q
            ):
                if (
                    fit
                    and fit.signal_to_noise > _LOWEST_SIGNAL_TO_NOISE
                    and fit.rate < known.rate / 2
                ):
                    # Too short to see the decay.
                    known = type(fit)(fit.f0, 6 * known.q, fit.gain * 6 * known.q / fit.q)
                elif volts < self._volts:
                    volts = min(3 * volts, self._volts)
                elif repeats == 1:
                    repeats = 8
                else:
                    break
                continue
            best, shortfall = Measured(fit, records), fit.q_error / (q_error * fit.q)
            if shortfall <= 1 and fit.duffing_error <= duffing_error * abs(fit.duffing):
                break
            change = (
                self._headroom(fit) * self._response_per_volt(known) / self._response_per_volt(fit)
            )
            stronger = min(self._volts, volts * change)
            longer, known = fit.rate < 0.7 * known.rate, fit
            if not (longer or stronger > 1.3 * volts):
                seconds = sum(record.drive.duration for record in records)
                if shortfall <= 1 or seconds > max(2.0, 25 / fit.rate):
                    break
                repeats *= min(
                    16, math.ceil(1.3 * shortfall**2), math.ceil(max(3.0, 30 / fit.rate) / seconds)
                )
            volts = stronger
        if best is None:
            raise NoResonance("the resonance is too weak to measure. Raise vac or vdc.")
        return best

    def play(
        self, recording: Recording, drives: Sequence[Carrier], last: bool = False
    ) -> "list[Record]":
        from .envelope import Record

        units = recording.stage(lambda: map(Play, drives), last)
        rate = self._setup.sample_rate
        return [
            Record(d, unit.envelope.values, rate) for unit, d in zip(units, drives, strict=True)
        ]

    def quick_chirp(self, centre: float) -> Carrier:
        """Return one chirp across the demodulator's whole band."""
        half = 1.2 * _HALF_BAND / self.sample_interval(centre)
        return self._chirp(centre, half, self._volts, 2 * _CHIRP, 2 * _LISTEN)

    def fit_quick_chirp(self, drive: Carrier, envelope: Complexes) -> "EnvelopeFit | None":
        from .envelope import EnvelopeFit, Record, fit_envelope

        records = [Record(drive, envelope, self._setup.sample_rate)]
        half = _HALF_BAND / self.sample_interval(drive.frequency)
        # A line that fills the band does not stand out of it.
        broad = EnvelopeFit(drive.frequency, drive.frequency / half, 1)
        try:
            fit = fit_envelope(records, _locate_resonance(records, [half]) or broad)
        except (ArithmeticError, ValueError):
            return None
        return (
            fit
            if fit.signal_to_noise > _LOWEST_SIGNAL_TO_NOISE and fit.q_error < 0.3 * fit.q
            else None
        )

    def sample_interval(self, frequency: float) -> float:
        """Return the time between two rows of the envelope at this carrier."""
        from labctl.dsp.filter_design import decimation_for

        return decimation_for(frequency / self._setup.sample_rate) / self._setup.sample_rate

    @property
    def _largest_response(self) -> float:
        setup = self._setup
        return min(setup.trip_level, setup.input_range / abs(setup.readout_gain))

    def _response_per_volt(self, known: "EnvelopeFit") -> float:
        """Estimate the response that a volt of the next chirp will give."""
        return 0.7 * abs(known.gain)

    def _headroom(self, fit: "EnvelopeFit") -> float:
        """Return the factor by which the response may grow."""
        allowed = min(_BEND * fit.rate / math.tau, _SHIFT * fit.f0)
        bent = math.sqrt(allowed / (abs(fit.duffing) + 2 * fit.duffing_error))
        return min(4.0, min(bent, _SHARE_OF_RANGE * self._largest_response) / fit.highest)

    def _search_drives(
        self, low: float, high: float, volts: float, slowness: int
    ) -> tuple[list[Carrier], list[float]]:
        drives, half_bands = [], []
        while low < high:
            half = min(
                _HALF_BAND / self.sample_interval(low),
                max((high - low) / 2, 0.04 / self.sample_interval(low)),
            )
            drives.append(
                self._chirp(low + half, 1.2 * half, volts, slowness * _CHIRP, slowness * _LISTEN)
            )
            half_bands.append(half)
            low += 2 * half * (1 + 1e-9)
            if len(drives) > _MOST_BANDS:
                raise InputError(fields={"stop": "the range is too wide to search"})
        return drives, half_bands

    def _chirps(self, known: "EnvelopeFit", volts: float, repeats: int) -> list[Carrier]:
        """Return a chirp across the line and then silence, or several for a very wide line."""
        row, half_width = self.sample_interval(known.f0), known.rate / math.tau
        count = math.ceil(3 * half_width * row / _HALF_BAND)
        half = 3 * half_width / count
        driven = min(max(_DRIVEN / known.rate, _SHORTEST / count), _LONGEST)
        free = min((_FREE if count == 1 else 12) / known.rate, _LONGEST)
        centres = known.f0 + half * (2 * np.arange(count) + 1 - count)
        centres = centres.clip(max=self._setup.sample_rate / 4)
        rows = [round(seconds / row) + 2 * _TAPER for seconds in (driven, free)]
        return [self._chirp(f, half, volts, rows[0], rows[1], repeats) for f in centres.tolist()]

    def _chirp(
        self, centre: float, half: float, volts: float, driven: int, free: int, repeats: int = 1
    ) -> Carrier:
        """Return a tapered chirp. `driven` and `free` count rows of the envelope."""
        centre, half, volts = (
            round_significant(centre, 8),
            round_significant(half, 3),
            round_significant(volts, 3),
        )
        rows = math.ceil(driven / _MOST_SYMBOLS)
        place = np.arange(count := driven // rows) + 0.5
        taper = np.sin(np.pi / 2 * np.minimum(np.minimum(place, count - place) / _TAPER, 1)) ** 2
        amplitudes = np.concatenate([[0], min(volts, self._volts) * taper, [0]])
        offsets = np.concatenate([[0], half * (2 * place / count - 1), [0]])
        lengths = np.concatenate([[_QUIET], np.full(count, rows), [free]]) * self.sample_interval(
            centre
        )
        # Every other one falls, so that both branches of a bent peak are seen.
        turns = np.repeat((-1) ** np.arange(repeats), len(offsets))
        return Carrier(
            centre,
            np.tile(amplitudes, repeats),
            np.tile(lengths, repeats),
            turns * np.tile(offsets, repeats),
        )


def _locate_resonance(
    records: "Sequence[Record]", half_bands: Sequence[float]
) -> "EnvelopeFit | None":
    """Estimate the strongest resonance. If the records are short, its Q is a lower bound."""
    from .envelope import EnvelopeFit

    fading = _FADING / min(record.drive.duration for record in records)
    frequencies, transfers, strengths = [], [], []
    for record, half_band in zip(records, half_bands, strict=True):
        fade = np.exp(-fading * record.step * np.arange(len(record.rows)))
        drive = record.filtered(record.fine[0], True)
        response, drive = (np.fft.fft(fade * rows, 2 * len(fade)) for rows in (record.rows, drive))
        offsets = np.fft.fftfreq(len(drive), record.step)
        inside = np.argsort(offsets)[np.abs(np.sort(offsets)) <= half_band]
        frequencies.append(record.drive.frequency + offsets[inside])
        transfers.append(response[inside] / drive[inside])
        strengths.append(np.abs(drive[inside]))
    for frequency, transfer in _views(*map(np.concatenate, (frequencies, transfers, strengths))):
        if not (fit := fit_sweep_curve(frequency, transfer)).problem:
            widened = 1 / decay_time(fit.f0, fit.q)
            rate = max(widened - fading, 0.3 * fading)
            return EnvelopeFit(fit.f0, math.pi * fit.f0 / rate, fit.peak * widened / rate)
    return None


def _views(
    frequency: Floats, transfer: Complexes, strength: Floats
) -> Iterator[tuple[Floats, Complexes]]:
    """Yield the surroundings of the clearest bump at several resolutions, the clearest first."""
    from scipy.ndimage import median_filter

    views, size = [], 1
    while len(frequency) // size >= 24:
        f, h, weight = (block_means(each, size) for each in (frequency, transfer, strength))
        around = [median_filter(part, 2 * _AROUND + 1, mode="nearest") for part in (h.real, h.imag)]
        is_whole = len(f) <= 4 * _AROUND
        bump = np.abs(
            h
            - (
                np.median(h.real) + 1j * np.median(h.imag)
                if is_whole
                else around[0] + 1j * around[1]
            )
        )
        # Noise is larger where the drive is weaker, and fading makes neighbours share it.
        bump, apart = bump * weight, max(1, 8 // size)
        scatter = np.abs(np.diff(h[::apart], 2)) * weight[::apart][1:-1]
        top, noise = int(bump.argmax()), np.median(scatter) / 2.9
        near = slice(None) if is_whole else slice(max(0, top - _AROUND), top + _AROUND)
        views.append((bump[top] / (noise + 1e-300), f[near], h[near]))
        if is_whole:
            break
        size *= 4
    for signal_to_noise, f, h in sorted(views, key=lambda view: -view[0]):
        if signal_to_noise > _LOWEST_BUMP:
            yield f, h
