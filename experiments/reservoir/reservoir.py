"""Benchmarks and users' own data, through the beam."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from labctl import Advanced, Fraction
from labctl.core.arrays import Flags, Floats

from .choosing import ChoosesTask
from .learning import Learning
from .outcome import Estimate, Outcome, Verdict
from .own_data import Data
from .saved import READOUT_TABLES, tuned_on


class ReservoirResult(Outcome):
    nmse: float = math.nan
    """The mean squared error over the target's variance."""
    nmse_error: float = math.nan
    nmse_without_cubic: float = math.nan
    nmse_without_cubic_error: float = math.nan
    nmse_without_device: float = math.nan
    nmse_without_device_error: float = math.nan
    capacity: float = math.nan
    """How many earlier inputs are recalled."""
    capacity_error: float = math.nan
    capacity_without_cubic: float = math.nan
    capacity_without_cubic_error: float = math.nan
    capacity_without_device: float = math.nan
    capacity_without_device_error: float = math.nan


class Reservoir(Learning[ReservoirResult], ChoosesTask):
    """Learn a benchmark, or your own series, table, images or sounds, through the beam.

    The score comes from held-out data, beside its controls. The run file is the trained readout.
    """

    tables = (Verdict, Estimate, *READOUT_TABLES)

    mask: Annotated[Literal["binary", "uniform"] | None, Advanced] = None
    """The random weights with which a node mixes its inputs."""
    taps: Annotated[int | None, Advanced] = Field(None, ge=1, le=10_000)
    """Inputs for each node."""
    floor: Annotated[Fraction | None, Advanced] = Field(None, ge=0, lt=1)
    """The lowest amplitude, as a share of vac."""
    deskew: Annotated[bool, Advanced] = False
    """Shear each image upright."""

    def load_data(self) -> Data:
        return self.data(self.rng())

    @cached_property
    def spared_rows(self) -> Flags | bool:
        if not (self.settings and self.file):
            return False
        return np.isin(self.data_set.digests(), tuned_on(self.settings))

    def live(self, number: int, features: Floats, **shown: Any) -> Iterator[ReservoirResult]:
        yield ReservoirResult(**shown)
