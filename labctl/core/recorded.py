"""What the bench records: its streams, and their rows gathered into units for an analysis."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Columns
from .errors import InputError


class Column(NamedTuple):
    dtype: str
    unit: str = ""


Schema = dict[str, Column]
TEXT_BYTES = 64
# Samples for each row of the envelope, unless a cycle of the carrier is longer.
DECIMATION = 100
CHANNEL_READINGS = "channel_readings"

_WHEN = {"unit": Column("i4"), "time": Column("f8", "s")}
_QUADRATURES = {"x": Column("f4", "V"), "y": Column("f4", "V")}

STREAMS: dict[str, Schema] = {
    "envelope": _WHEN | _QUADRATURES,
    "nodes": _WHEN | {"drive": Column("f4", "V")} | _QUADRATURES,
    "signal": _WHEN | {"volts": Column("f4", "V")},
    "plays": _WHEN
    | {
        "duration": Column("f8", "s"),
        "frequency": Column("f8", "Hz"),
        "peak": Column("f8", "V"),
        "first_sample": Column("i8"),
        "clipped": Column("i8"),
    },
    "units": _WHEN,
    "raw": {"counts": Column("i2")},
    "extra_envelopes": _WHEN,
    "extra_signals": _WHEN,
    CHANNEL_READINGS: _WHEN,
}


def demodulator_stream(name: str) -> str:
    return f"demodulator_{name}"


def streams_for(
    extra_inputs: Sequence[str], demodulators: Iterable[str], channels: Mapping[str, str], raw: bool
) -> dict[str, Schema]:
    """Return the streams of one run. `channels` gives the unit of each channel that it reads."""
    streams = {name: dict(schema) for name, schema in STREAMS.items()}
    for name in extra_inputs:
        streams["extra_envelopes"] |= {f"{name}_{key}": v for key, v in _QUADRATURES.items()}
        streams["extra_signals"][name] = Column("f4", "V")
        streams["raw"][name] = Column("i2")
    streams |= {demodulator_stream(name): STREAMS["envelope"] for name in sorted(demodulators)}
    streams[CHANNEL_READINGS] |= {name: Column("f8", unit) for name, unit in channels.items()}
    wanted = dict.fromkeys(("extra_envelopes", "extra_signals"), bool(extra_inputs))
    wanted |= {"raw": raw, CHANNEL_READINGS: bool(channels)}
    return {name: schema for name, schema in streams.items() if wanted.get(name, True)}


def concatenate(blocks: Sequence[Columns]) -> Columns:
    """Join blocks of one stream."""
    if len(blocks) == 1:
        return blocks[0]
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


@dataclass(frozen=True)
class Part:
    """A part in the socket, with an empty identifier if the handler knows none.

    `reference` holds its known values, which are for scoring and calibration only.
    """

    identifier: str
    reference: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Trace:
    """Volts against seconds from the start of the unit's first drive."""

    time: NDArray[np.float64]
    values: NDArray[Any]

    def between(self, start: float, stop: float) -> "Trace":
        first, last = np.searchsorted(self.time, (start, stop))
        return Trace(self.time[first:last], self.values[first:last])

    def after(self, start: float) -> "Trace":
        return self.between(start, np.inf)


@dataclass(frozen=True)
class RecordedUnit:
    """Everything that was recorded for one point, image or part.

    Attributes
    ----------
    number : int
        The unit's place in the run, counted from 0.
    part : Part or None
        The part that was in the socket.
    """

    number: int
    streams: Mapping[str, Columns]
    part: Part | None = None

    @property
    def envelope(self) -> Trace:
        """The demodulated response: complex peak volts, with phase 0 at the drive's phase."""
        rows = self._rows("envelope")
        return self._trace(rows, rows["x"] + 1j * rows["y"])

    @property
    def nodes(self) -> Trace:
        """The envelope at the end of each symbol."""
        rows = self._rows("nodes")
        return self._trace(rows, rows["x"] + 1j * rows["y"])

    @property
    def signal(self) -> Trace:
        """Every input sample taken while Levels played."""
        rows = self._rows("signal")
        return self._trace(rows, rows["volts"])

    @property
    def readings(self) -> dict[str, float]:
        """The last value of each channel that a `Read` step of this unit has recorded."""
        rows = self._rows(CHANNEL_READINGS)
        read = {name: rows[name][~np.isnan(rows[name])] for name in rows if name not in _WHEN}
        return {name: float(values[-1]) for name, values in read.items() if len(values)}

    def demodulated(self, name: str) -> Trace:
        """Return the complex envelope that the `Demodulator` of this name has recorded."""
        if not (rows := self.streams.get(demodulator_stream(name))):
            raise InputError(f"no Play of this unit has a demodulator {name!r}")
        return self._trace(rows, rows["x"] + 1j * rows["y"])

    def extra(self, channel: str) -> Trace:
        """Return the envelope of one of the `extra_inputs`, or its samples if Levels played."""
        envelopes, signals = self._rows("extra_envelopes"), self._rows("extra_signals")
        if f"{channel}_x" in envelopes:
            return self._trace(
                envelopes, envelopes[f"{channel}_x"] + 1j * envelopes[f"{channel}_y"]
            )
        if channel not in signals:
            raise InputError(f"{channel} was not recorded: add it to the set-up's extra_inputs")
        return self._trace(signals, signals[channel])

    @property
    def duration(self) -> float:
        """The seconds for which the unit's drives played."""
        return float(self._rows("plays")["duration"].sum())

    @property
    def clipped(self) -> bool:
        """Whether the input reached the end of its range."""
        return bool(self._rows("plays")["clipped"].any())

    def _rows(self, stream: str) -> Columns:
        return self.streams.get(stream) or {
            name: np.empty(0, column.dtype) for name, column in STREAMS[stream].items()
        }

    def _trace(self, rows: Columns, values: NDArray[Any]) -> Trace:
        return Trace(rows["time"] - self._rows("plays")["time"][:1], values)
