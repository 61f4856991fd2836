"""Reads a run back as its recorded units, which are its points, images or parts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from labctl.core.arrays import Columns
from labctl.core.recorded import Part, RecordedUnit, concatenate

from .layout import UNITS
from .run import Run

_CHUNK_ROWS = 1 << 18


def _by_unit(run: Run) -> list[str]:
    recorded = run.streams.keys() - {UNITS, *run.tables}
    return [name for name in recorded if "unit" in run.streams[name].units]


def whole_units(run: Run) -> int:
    return run.streams[UNITS].rows


def without_broken_unit(run: Run) -> Run:
    """Return the run as if it had ended with its last whole unit."""
    whole, streams = whole_units(run), dict(run.streams)
    for name in _by_unit(run):
        chunks = run.chunks(name, _CHUNK_ROWS, ["unit"])
        rows = sum(int(np.searchsorted(chunk["unit"], whole)) for chunk in chunks)
        streams[name] = replace(streams[name], rows=rows)
    return replace(run, streams=streams)


def recorded_units(run: Run) -> Iterator[RecordedUnit]:
    """Yield the whole units, with no more in memory than one unit and one chunk."""
    parts = {
        entry["unit"]: Part(entry["identifier"], entry["reference"])
        for entry in run.journal("part")
    }
    cutters = {name: _Cutter(run.chunks(name, _CHUNK_ROWS)) for name in _by_unit(run)}
    for number in range(whole_units(run)):
        pieces = {name: list(cutter.take(number)) for name, cutter in cutters.items()}
        streams = {name: concatenate(found) for name, found in pieces.items() if found}
        yield RecordedUnit(number, streams, parts.get(number))


class _Cutter:
    def __init__(self, chunks: Iterator[Columns]) -> None:
        self._chunks = chunks
        self._rest = next(chunks, None)

    def take(self, number: int) -> Iterator[Columns]:
        while (rest := self._rest) is not None:
            end = int(np.searchsorted(rest["unit"], np.int32(number), side="right"))
            if end:
                yield {name: column[:end] for name, column in rest.items()}
            if end < len(rest["unit"]):
                self._rest = {name: column[end:] for name, column in rest.items()}
                return
            self._rest = next(self._chunks, None)
