"""The base of everything a user runs."""

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import ValidationError

from labctl.bench import Setup
from labctl.core.parameters import Declared, refusal
from labctl.core.errors import InputError
from labctl.core.recorded import Schema
from labctl.core.results import Result, Row, Rows
from labctl.core.steps import Step
from labctl.readers.marks import has_mark
from labctl.storage import Run, load

from labctl.engine.run.recording import Recording
from labctl.engine.run.tables import Lines, schemas_of

_Kind = TypeVar("_Kind", bound=Setup)


class Experiment(Declared):
    """Parameters as fields, a `plan` of steps, and an analysis of what was recorded.

    The first line of a subclass's docstring is its summary, and a field's docstring is its help.
    """

    device: ClassVar[str | None] = "beam"
    """The kind of set-up that the plan is meant for. Any other is refused. None takes all."""
    tables: ClassVar[tuple[type[Row], ...]] = ()
    """The kinds of Row that `analyse` yields."""
    has_stages: ClassVar[bool] = False
    """Whether `analyse` adds to the plan, with `recording.stage`."""
    reads_runs_of: ClassVar[tuple[str, ...]] = ("",)
    """A study is offered runs as its `file` whose experiments' names start like one of these."""
    reports_progress: ClassVar[bool] = False
    """Whether `analyse` yields Progress events, in place of the count of units."""

    _setup: Setup | None = None
    _seed: int = 0

    def __init__(self, /, **parameters: Any) -> None:
        try:
            super().__init__(**parameters)
        except ValidationError as error:
            raise refusal(error, type(self)) from None

    def plan(self) -> Iterator[Step]:
        """Yield the steps. It is walked several times, and must not differ."""
        return iter(())

    def outlook(self) -> Iterator[Step]:
        """What the stages are expected to play. It is checked with the plan, but never played."""
        return iter(())

    def analyse(self, recording: Recording) -> Iterator[Result | Row | Rows | Lines]:
        """Yield results and rows. No output moves until this first reads from `recording`."""
        return iter(())

    def needs_setup(self) -> bool:
        """An experiment with a plan does, and so may a study of the set-up's model."""
        return self.drives_bench()

    def schemas(self) -> dict[str, Schema]:
        """The columns of each table. One that depends on the parameters is yielded as Lines."""
        return schemas_of(self.tables)

    def largest_staged_drive(self) -> float:
        """The peak that no stage will exceed, for the preview. By default, the set-up's limit."""
        return self.setup.limits.drive if self.has_stages else 0.0

    def is_adaptive(self) -> bool:
        return self.has_stages

    @classmethod
    def takes_from(cls, run: Run, offered: dict[str, Any]) -> dict[str, Any]:
        """What to carry over from a finished run. `offered` is what labctl would choose."""
        return offered

    def studies_simulated_data(self) -> bool:
        """Its `file` holds simulated data, or else it has only a set-up's model to go by."""
        if not isinstance(file := getattr(self, "file", None), Path):
            return self.needs_setup()
        if file.suffix.lower() not in (".h5", ".hdf5"):
            return has_mark(file)
        with suppress(InputError):
            return load(file).simulated
        return False

    def rng(self, *keys: int) -> np.random.Generator:
        """Random numbers that depend only on the run's seed and `keys`, such as a unit's number."""
        return np.random.default_rng([self._seed, *keys])

    @property
    def setup(self) -> Setup:
        """The set-up of this run."""
        if self._setup is None:
            raise InputError(f"{self.command_name()} has no set-up outside a run on a bench")
        return self._setup

    def setup_as(self, kind: type[_Kind]) -> _Kind:
        """The same, typed as the kind that goes with `device`."""
        assert isinstance(self.setup, kind)
        return self.setup

    @classmethod
    def drives_bench(cls) -> bool:
        """False for a study, which has no plan."""
        return cls.plan is not Experiment.plan

    @classmethod
    def command_name(cls) -> str:
        """`RingDown` is run as `ring-down`."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def summary(cls) -> str:
        return cls.description().partition("\n")[0]

    @classmethod
    def description(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    def bound(self, setup: Setup | None, seed: int) -> Self:
        """A fresh copy for one run, with nothing cached from another."""
        copy = self.model_construct(
            **{name: getattr(self, name) for name in type(self).model_fields}
        )
        copy._setup, copy._seed = setup, seed
        return copy
