"""The release test on a lot of accelerometers, with each part's parameters extracted live."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from labctl import Experiment, InputError, Recording, Result, Step
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.engine.run.tables import TableRows

from .dies import Dies
from .extracting import Extracting
from .lot import Lot, LotResult
from .release import Release
from .saved import Protocol, Saved

_USUAL_PARTS, _MOST_PARTS = 100, 100_000


class _OnParts(Experiment):
    """Which parts are tested."""

    parts: int | None = Field(None, ge=1, le=_MOST_PARTS)
    """Parts to test. Default: all of the lot or the wafer, or else 100."""
    lot: Path | None = None
    """A table of the parts in the order of testing, with columns part, x and y."""
    wafer: int | None = Field(None, ge=1, le=350)
    """In place of a lot: the dies across a round wafer, tested row by row from the top left."""

    @model_validator(mode="after")
    def _one_list_of_parts(self) -> Self:
        if self.lot and self.wafer:
            raise ValueError("give lot or wafer, not both")
        return self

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


class AccelerometerTest(Extracting, _OnParts):
    """Test a lot of accelerometers: six parameters with 95% intervals, and a verdict on each part.

    Each part is pulled aside and released four times: level, and at plus and minus 1 g. An
    extractor reads its damping, resonance, mass, offset, thickness and edge loss from the
    transients. With limits, each part passes, fails, or is marked for a retest.
    """

    def plan(self) -> Iterator[Step]:
        return self._release.steps(self._count)

    def analyse(self, recording: Recording) -> Iterator[Result | TableRows]:
        release, limits = self._release, self.specification()
        saved = self.named or Saved.for_setup(release, recording.check_cancelled)
        told = self._dies.notes + saved.check(Protocol.of(release), release)
        lot = Lot(saved, limits, self._count, told)
        for unit in recording:
            assert unit.part is not None
            name, place = self._dies.find(unit.number, unit.part.identifier)
            if np.isnan(place).all() and np.isfinite(self._dies.places).any():
                lot.warnings.append(f"The lot gives no position for {name}.")
                del lot.warnings[10:]
            transient = release.transients(unit.signal.values)
            known = np.array([[unit.part.reference.get(key, np.nan) for key in saved.targets]])
            found = saved.extractor(transient, unit.clipped)
            yield lot.add(transient, found, [name], place[:, np.newaxis], known)
            yield LotResult(**lot.so_far())
        yield LotResult(**lot.final())

    @cached_property
    def _release(self) -> Release:
        return Release(self.setup_as(AccelerometerSetup))
