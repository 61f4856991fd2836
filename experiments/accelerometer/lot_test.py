"""The release test on a lot of accelerometers, with each part's parameters extracted live."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from labctl import Experiment, InputError, Recording, Result, Row, Rows, Step
from labctl.bench import AccelerometerSetup
from labctl.physics import TARGET_UNITS

from .dies import Dies
from .lot import Lot, LotResult, part_rows
from .release import Release
from .saved import Protocol, Saved
from .specification import parse_limits

_USUAL_PARTS, _MOST_PARTS = 100, 100_000


class AccelerometerTest(Experiment):
    """Test a lot of accelerometers: six parameters with 95% intervals, and a verdict on each part.

    Each part is pulled aside and released four times: level, and at plus and minus 1 g. An
    extractor reads its damping, resonance, mass, offset, thickness and edge loss from the
    transients. With limits, each part passes, fails, or is marked for a retest.
    """

    device = "accelerometer"

    parts: int | None = Field(None, ge=1, le=_MOST_PARTS)
    """Parts to test. Default: all of the lot or the wafer, or else 100."""
    limits: str = Field("", max_length=10_000)
    """The specification, as in f0=4.9kHz..5.4kHz, damping=..2.5."""
    lot: Path | None = None
    """A table of the parts in the order of testing, with columns part, x and y."""
    wafer: int | None = Field(None, ge=1, le=350)
    """In place of a lot: the dies across a round wafer, tested row by row from the top left."""
    extractor: Path | None = None
    """A run of train-extractor. Default: one trained on the set-up's model."""

    @model_validator(mode="after")
    def _one_list_of_parts(self) -> Self:
        if self.lot and self.wafer:
            raise ValueError("give lot or wafer, not both")
        return self

    def table_kinds(self) -> Iterable[type[Row]]:
        return [part_rows(self._targets)]

    def plan(self) -> Iterator[Step]:
        return self._release.steps(self._count)

    def analyse(self, recording: Recording) -> Iterator[Result | Rows]:
        release = self._release
        limits = parse_limits(self.limits, self._targets)
        saved = self._named or Saved.for_setup(release, recording.say)
        lot = Lot(saved, limits, self._count, saved.check(Protocol.of(release), release))
        for unit in recording:
            assert unit.part is not None
            name, place = self._dies.find(unit.number, unit.part.identifier)
            if np.isnan(place).all() and np.isfinite(self._dies.places).any():
                lot.warnings.append(f"The lot gives no position for {name}.")
                del lot.warnings[10:]
            transient = release.transients(unit.signal.values)
            known = np.array([[unit.part.reference.get(key, np.nan) for key in saved.targets]])
            found = saved.extractor(transient, unit.clipped)
            yield lot.add(transient, found, name, place[:, np.newaxis], known)
            yield LotResult(**lot.so_far())
        yield LotResult(**lot.final())

    @cached_property
    def _named(self) -> Saved | None:
        return Saved.read(self.extractor) if self.extractor else None

    @property
    def _targets(self) -> dict[str, str]:
        return self._named.targets if self._named else TARGET_UNITS

    @cached_property
    def _release(self) -> Release:
        return Release(self.setup_as(AccelerometerSetup))

    @cached_property
    def _dies(self) -> Dies:
        if self.wafer:
            return Dies.on_wafer(self.wafer)
        return Dies.read(self.lot) if self.lot else Dies.unplaced(self.parts or _USUAL_PARTS)

    @property
    def _count(self) -> int:
        listed = len(self._dies.names)
        if (count := self.parts or listed) > min(listed, _MOST_PARTS):
            reason = f"the lot has {listed:,} parts, and a run takes {_MOST_PARTS:,} at most"
            raise InputError(fields={"parts": reason})
        return count
