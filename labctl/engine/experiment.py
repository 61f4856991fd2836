"""The base of everything a user runs."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import ValidationError

from labctl.bench import Setup
from labctl.core.errors import InputError
from labctl.core.parameters import Declared, refusal
from labctl.core.recorded import Schema
from labctl.core.results import Result, Row, Rows
from labctl.core.steps import Step
from labctl.devices.device import DEFAULT_DEVICE
from labctl.engine.run.recording import Recording
from labctl.engine.run.tables import TableRows, schemas_of
from labctl.readers.python_data import PythonData, is_python_data, python_data_at
from labctl.readers.simulated_mark import has_mark
from labctl.storage import Run, load_if_run

_Kind = TypeVar("_Kind", bound=Setup)


class Experiment(Declared):
    """The base of everything a user runs: parameters as fields, a `plan`, and an analysis.

    The first line of a subclass's docstring is its summary, and a field's docstring is its help.

    Parameters
    ----------
    **parameters
        A value for any of its fields, as a number in SI units or as text with a unit. A field of
        the type `Path` also takes a `Run`, a DataFrame or an array.

    Examples
    --------
    >>> class Peak(labctl.Result):
    ...     volts: labctl.Volts
    >>> class OneTone(labctl.Experiment):
    ...     vac: labctl.DriveVolts = 0.1
    ...
    ...     def plan(self):
    ...         yield labctl.Set(bias=30)
    ...         yield labctl.Play(labctl.tone(189_146, self.vac, 0.02))
    ...
    ...     def analyse(self, recording):
    ...         for unit in recording:
    ...             yield Peak(volts=abs(unit.envelope.values[-1]))
    >>> bench.run(OneTone, vac="50 mV").results["volts"] > 0.1
    True
    """

    device: ClassVar[str | None] = DEFAULT_DEVICE
    """The kind of device that the plan is meant for. Any other is refused. None takes all."""
    tables: ClassVar[tuple[type[Row], ...]] = ()
    """The kinds of Row that `analyse` yields."""
    has_stages: ClassVar[bool] = False
    """Whether `analyse` adds to the plan, with `recording.stage`."""
    data_parameter: ClassVar[str] = "file"
    """The name of the parameter through which a study takes its data."""
    reads_runs_of: ClassVar[tuple[str, ...]] = ("",)
    """A study is offered the runs of the experiments whose names start like one of these."""

    _setup: Setup | None = None
    _seed: int = 0
    _python_data: tuple[PythonData, ...] = ()

    def __init__(self, /, **parameters: Any) -> None:
        given = self.copy_python_data(parameters)
        try:
            super().__init__(**parameters | {name: data.path for name, data in given.items()})
        except ValidationError as error:
            raise refusal(error, type(self)) from None
        # The temporary files last as long as an experiment that names them.
        self._python_data = tuple(self.python_data().values())

    @classmethod
    def copy_python_data(cls, parameters: Mapping[str, Any]) -> dict[str, PythonData]:
        """Copy each DataFrame or array that is given for a path to a temporary file."""
        copies = {}
        for name in (spec.name for spec in cls.specs() if spec.kind is Path):
            try:
                if is_python_data(parameters.get(name)):
                    copies[name] = PythonData(parameters[name])
            except InputError as error:
                raise InputError(fields={name: str(error)}) from None
        return copies

    def python_data(self) -> dict[str, PythonData]:
        """Return the DataFrames and arrays that this was given, by the name of the parameter."""
        return {name: data for name, value in self if (data := python_data_at(value))}

    def plan(self) -> Iterator[Step]:
        """Yield the steps. It is walked several times, and must not differ."""
        return iter(())

    def outlook(self) -> Iterator[Step]:
        """Yield what the stages are expected to play. It is checked, but never played."""
        return iter(())

    def analyse(self, recording: Recording) -> Iterator[Result | Row | Rows | TableRows]:
        """Yield results and rows. No output moves until this first reads from `recording`."""
        return iter(())

    def needs_setup(self) -> bool:
        """An experiment with a plan needs a set-up, and so may a study of the set-up's model."""
        return self.drives_bench()

    def schemas(self) -> dict[str, Schema]:
        """Return the columns of each table. A table that has none here is yielded as TableRows."""
        return schemas_of(self.tables)

    def largest_staged_drive(self) -> float:
        """Return the peak that no stage exceeds, for the preview. The default is the limit."""
        return self.setup.limits.drive if self.has_stages else 0.0

    @classmethod
    def hands_on(cls, run: Run) -> dict[str, Any]:
        """Return what a finished run of this experiment offers others, by the name of the setting.

        By default, a run with a table offers itself as the data of a study.
        """
        has_table = run.tables and run.streams[run.tables[0]].rows
        return {cls.data_parameter: str(run.path)} if has_table else {}

    @classmethod
    def takes_from(cls, run: Run, offered: dict[str, Any]) -> dict[str, Any]:
        """Return what to carry over from a finished run. `offered` is what labctl would choose."""
        return offered

    def studies_simulated_data(self) -> bool:
        """Say whether its data is simulated, or whether it has only a set-up's model to go by."""
        if not isinstance(file := getattr(self, self.data_parameter, None), Path):
            return self.needs_setup()
        if given := python_data_at(file):
            return given.simulated
        with suppress(InputError):
            return run.simulated if (run := load_if_run(file)) else has_mark(file)
        return False

    def rng(self, *keys: int) -> np.random.Generator:
        """Return random numbers that depend only on the run's seed and on `keys`."""
        return np.random.default_rng([self._seed, *keys])

    @property
    def setup(self) -> Setup:
        """The set-up of this run."""
        if self._setup is None:
            raise InputError(f"{self.command_name()} has no set-up outside a run on a bench")
        return self._setup

    def setup_as(self, kind: type[_Kind]) -> _Kind:
        """Return the set-up, typed as the kind that goes with `device`."""
        assert isinstance(self.setup, kind)
        return self.setup

    @classmethod
    def drives_bench(cls) -> bool:
        """A study has no plan, and so it does not."""
        return cls.plan is not Experiment.plan

    @classmethod
    def may_use_setup(cls) -> bool:
        """Whether a study does use one can depend on its parameters."""
        return cls.drives_bench() or cls.needs_setup is not Experiment.needs_setup

    @classmethod
    def field_for(cls, quantity: str) -> str | None:
        """Return the one parameter that the limit of this quantity bounds, if there is just one."""
        names = [spec.name for spec in cls.specs() if spec.limit == quantity]
        return names[0] if len(names) == 1 else None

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
        """Return a fresh copy for one run, with nothing cached from another."""
        copy = self.model_construct(
            **{name: getattr(self, name) for name in type(self).model_fields}
        )
        copy._setup, copy._seed, copy._python_data = setup, seed, self._python_data
        return copy
