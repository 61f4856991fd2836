"""Any experiment, run at each point of a scan as stages of one run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, ClassVar, Self

from pydantic import create_model

from labctl.bench import Setup
from labctl.core.parameters import FieldSpec
from labctl.core.errors import InputError, NoResult
from labctl.core.events import Progress
from labctl.core.recorded import Schema
from labctl.core.results import Result, Row, Rows
from labctl.core.steps import Set, Step
from labctl.storage import Run
from labctl.storage.layout import SCAN_PREFIX

from labctl.engine.experiment import Experiment
from labctl.bench.safety.limits import Conditions, check_limits, only_field_for
from labctl.engine.run.progress import Pace
from labctl.engine.run.recording import Recording
from .design import Point, Scanned, ScanOptions, Span, lay_out, read_values
from .point import Visit
from .result import ScanResult
from .table import ScanTable, scan_schemas, tagged
from labctl.engine.run.tables import Lines, as_lines

_CONDITIONS = {spec.name: spec for spec in Conditions.specs() if spec.limit}


class Scan(Experiment, ScanOptions):
    """`scan_of` makes a subclass, which has the fields of its experiment too."""

    scanned: ClassVar[type[Experiment]]
    has_stages = True
    reports_progress = True

    _axes: list[Scanned]
    _points: list[Point]
    _earlier: Run | None = None

    def __init__(self, /, **parameters: Any) -> None:
        own = {
            name: parameters.pop(name) for name in ScanOptions.model_fields if name in parameters
        }
        options = ScanOptions.parse(own)
        axes = self._read_axes(options)
        first = self._first_values(axes)
        fixed = dict(self.scanned(**parameters | first)) | dict.fromkeys(first)
        # Lists are kept in SI units, as the parameters are.
        read = {a.name: a.values for a in axes if not isinstance(options.scan[a.name], str)}
        super().__init__(**fixed, **dict(options) | {"scan": options.scan | read})

    @classmethod
    def specs(cls) -> tuple[FieldSpec, ...]:
        return (*cls.scanned.specs(), *ScanOptions.specs())

    @classmethod
    def command_name(cls) -> str:
        return SCAN_PREFIX + cls.scanned.command_name()

    @classmethod
    def drives_bench(cls) -> bool:
        return cls.scanned.drives_bench()

    def needs_setup(self) -> bool:
        return self.scanned(**self._fixed | self._first_values(self._read_axes(self))).needs_setup()

    def studies_simulated_data(self) -> bool:
        return self._visit(self._points[0]).experiment.studies_simulated_data()

    def bound(self, setup: Setup | None, seed: int) -> Self:
        """This lays out the points, and checks each."""
        copy = super().bound(setup, seed)
        copy._axes = self._read_axes(self)
        try:
            copy._points = lay_out(copy._axes, self, copy.rng())
        except ValueError as error:
            raise InputError(fields={"scan": str(error)}) from None
        # A hypercube comes near the ends of its ranges only by chance, so those are checked too.
        ends = [{axis.name: end} for axis in copy._axes for end in _ends(axis)]
        for point in [*(copy._points[0] | end for end in ends), *copy._points]:
            copy._visit(point)
        return copy

    def going_on_from(self, run: Run) -> Self:
        """A study has no recording to analyse again, so it keeps its finished points."""
        self._earlier = run
        return self

    def schemas(self) -> dict[str, Schema]:
        return scan_schemas(self._visit(self._points[0]).experiment.schemas())

    def outlook(self) -> Iterator[Step]:
        for point in self._points:
            yield from self._visit(point).outlook()

    def largest_staged_drive(self) -> float:
        return max(self._visit(point).experiment.largest_staged_drive() for point in self._points)

    def is_adaptive(self) -> bool:
        return self.scanned.has_stages

    def analyse(self, recording: Recording) -> Iterator[Any]:
        table, pace, units = ScanTable(self._axes, self._points), Pace(len(self._points)), 0
        yield from table.restore(self._earlier) if self._earlier else ()
        for number, point in islice(enumerate(self._points), table.done, None):
            yield pace.progress(number)
            visit, result, problem = self._visit(point), None, ""
            recording.say(f"Point {number + 1} of {len(self._points)}: {table.describe(number)}")
            try:
                for item in visit.experiment.analyse(visit.recording(recording)):
                    if isinstance(item, Result):
                        yield ScanResult.of(table, self, live=(result := item))
                    elif isinstance(item, Row | Rows | Lines):
                        yield tagged(as_lines(item), number, units)
                    else:
                        yield item
            except NoResult as error:
                result, problem = None, str(error)
            visit.finish(recording)
            yield from table.add(result, problem, units, visit.units)
            units += visit.units
            yield ScanResult.of(table, self, live=result)
        yield Progress(pace.total, pace.total, 0)
        yield ScanResult.of(table, self)

    @property
    def _fixed(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.scanned.model_fields}

    @classmethod
    def _first_values(cls, axes: list[Scanned]) -> dict[str, Any]:
        return {axis.spec.name: _ends(axis)[0] for axis in axes if cls._is_parameter(axis)}

    def _visit(self, point: Point) -> Visit:
        parameters = self._fixed
        conditions: dict[str, float] = {}
        setup = self._setup
        for axis in self._axes:
            settings = parameters if self._is_parameter(axis) else conditions
            settings[axis.spec.name] = point[axis.name]
        try:
            experiment, held = self.scanned(**parameters), Conditions.parse(conditions)
            if setup:
                check_limits(experiment, setup)
                check_limits(held, setup)
        except InputError as error:
            raise type(error)(fields={"scan": str(error)}) from None
        if setup and held.pressure:
            # An experiment without a parameter for it goes to the usual pressure.
            setup = setup.model_copy(update={"pressure": held.pressure})
        bound = experiment.bound(setup, self._seed)
        return Visit(bound, Set(**conditions), self.scan_settle, self.scan_keep_bias)

    @classmethod
    def _is_parameter(cls, axis: Scanned) -> bool:
        return axis.spec.name in cls.scanned.model_fields

    @classmethod
    def _read_axes(cls, options: ScanOptions) -> list[Scanned]:
        axes, specs = [], scannable(cls.scanned)
        for name, given in options.scan.items():
            try:
                if name not in specs:
                    raise ValueError(f"that cannot be scanned; try {', '.join(specs)}")
                axis = read_values(name, given, specs[name])
                if not isinstance(axis.values, Span):
                    owner = cls.scanned if cls._is_parameter(axis) else Conditions
                    axis = replace(axis, values=owner.read_each(axis.spec.name, axis.values))
            except ValueError as error:
                raise InputError(fields={"scan": f"{name}: {error}"}) from None
            axes.append(axis)
        if len({axis.spec.name for axis in axes}) < len(axes):
            raise InputError(fields={"scan": "two of its names stand for the same setting"})
        return axes


def scannable(kind: type[Experiment]) -> dict[str, FieldSpec]:
    """Its parameters, and the bench's settings. `bias` stands for a parameter such as `vdc`."""
    specs = {spec.name: spec for spec in kind.specs()}
    conditions = {}
    for name, spec in _CONDITIONS.items():
        if field := only_field_for(name, kind):
            conditions[name] = specs[field]
        elif kind.drives_bench() and all(each.limit != name for each in kind.specs()):
            conditions[name] = spec
    return conditions | specs


@cache
def scan_of(kind: type[Experiment]) -> type[Scan]:
    fields: dict[str, Any] = dict.fromkeys(kind.model_fields, (Any, None))
    scan: type[Scan] = create_model(f"ScanOf{kind.__name__}", __base__=Scan, **fields)
    scan.scanned, scan.device = kind, kind.device
    return scan


def own_class(kind: type[Experiment]) -> type[Experiment]:
    """The class that its author wrote, whether or not it is scanned."""
    return kind.scanned if issubclass(kind, Scan) else kind


def _ends(axis: Scanned) -> list[Any]:
    values = axis.values
    return [values.at(0), values.at(1)] if isinstance(values, Span) else [values[0]]
