"""Any experiment, run at each point of a scan as stages of one run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, ClassVar, Self

from pydantic import create_model

from labctl.bench import BenchFile, Setup
from labctl.bench.channels.channel import channels_of, settable_units
from labctl.bench.safety.limits import check_fields, check_values
from labctl.core.errors import InputError, NoResult
from labctl.core.events import Progress
from labctl.core.parameters import FieldSpec
from labctl.core.recorded import Schema
from labctl.core.results import Result, Row, Rows
from labctl.core.steps import Step
from labctl.core.units import in_si
from labctl.engine.experiment import Experiment
from labctl.engine.run.progress import ProgressEstimator
from labctl.engine.run.recording import Recording
from labctl.engine.run.tables import TableRows, as_table_rows
from labctl.storage import Run
from labctl.storage.layout import SCAN_PREFIX
from labctl.storage.named_arrays import MODEL_TABLES

from .axes_and_ranges import Point, Scanned, ScanOptions, Span, lay_out, read_values
from .point import ScanPoint
from .result import ScanResult
from .table import ScanTable, scan_schemas, tagged


class Scan(Experiment, ScanOptions):
    """`scan_of` makes a subclass, which has the fields of its experiment too."""

    scanned: ClassVar[type[Experiment]]
    variable: ClassVar[dict[str, FieldSpec]]
    """What it can vary, by name."""
    has_stages = True

    _axes: list[Scanned]
    _points: list[Point]
    _safe_values: dict[str, float]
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
        return self._at(self._points[0]).experiment.studies_simulated_data()

    def bound(self, setup: Setup | None, seed: int) -> Self:
        """This lays out the points, and checks each."""
        copy = super().bound(setup, seed)
        copy._axes = self._read_axes(self)
        channels = channels_of(setup).values() if setup else ()
        copy._safe_values = {c.name: c.safe for c in channels if c.safe is not None and c.is_output}
        slow = [channel.name for channel in channels if channel.is_slow]
        try:
            copy._points = lay_out(copy._axes, self, slow, copy.rng())
        except ValueError as error:
            raise InputError(fields={"scan": str(error)}) from None
        # A hypercube comes near the ends of its ranges only by chance, so those are checked too.
        ends = [{axis.name: end} for axis in copy._axes for end in _ends(axis)]
        for point in [*(copy._points[0] | end for end in ends), *copy._points]:
            copy._at(point)
        return copy

    def going_on_from(self, run: Run) -> Self:
        """A study has no recording to analyse again, so it keeps its finished points."""
        self._earlier = run
        return self

    def schemas(self) -> dict[str, Schema]:
        own = self._at(self._points[0]).experiment.schemas()
        return scan_schemas({name: own[name] for name in own if not self._leaves_out(name)})

    def outlook(self) -> Iterator[Step]:
        for point in self._points:
            yield from self._at(point).outlook()

    def largest_staged_drive(self) -> float:
        return max(self._at(point).experiment.largest_staged_drive() for point in self._points)

    def analyse(self, recording: Recording) -> Iterator[Any]:
        table, progress, units = (
            ScanTable(self._axes, self._points),
            ProgressEstimator(len(self._points)),
            0,
        )
        yield from table.restore(self._earlier) if self._earlier else ()
        for number, point in islice(enumerate(self._points), table.done, None):
            yield progress.at(number)
            current, result, problem = self._at(point), None, ""
            recording.say(f"Point {number + 1} of {len(self._points)}: {table.describe(number)}")
            try:
                for item in current.experiment.analyse(current.recording(recording)):
                    if isinstance(item, Result):
                        yield ScanResult.of(table, self, live=(result := item))
                    elif isinstance(item, Row | Rows | TableRows):
                        if not self._leaves_out((rows := as_table_rows(item)).table):
                            yield tagged(rows, number, units)
                    else:
                        yield item
            except NoResult as error:
                result, problem = None, str(error)
            current.finish(recording)
            yield from table.add(result, problem, units, current.units)
            units += current.units
            yield ScanResult.of(table, self, live=result)
        yield Progress(progress.total, progress.total, 0)
        yield ScanResult.of(table, self)

    def _leaves_out(self, table: str) -> bool:
        """The studies of 0.1.0 did not keep their models, so their scans go on without them."""
        earlier = self._earlier
        return bool(earlier and table in MODEL_TABLES and table not in earlier.tables)

    @property
    def _fixed(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.scanned.model_fields}

    @classmethod
    def _first_values(cls, axes: list[Scanned]) -> dict[str, Any]:
        return {axis.spec.name: _ends(axis)[0] for axis in axes if cls._is_parameter(axis)}

    def _at(self, point: Point) -> ScanPoint:
        parameters = self._fixed
        conditions: dict[str, float] = {}
        setup = self._setup
        for axis in self._axes:
            settings = parameters if self._is_parameter(axis) else conditions
            settings[axis.spec.name] = point[axis.name]
        try:
            experiment = self.scanned(**parameters)
            if setup:
                check_fields(experiment, setup)
                check_values({name: (name, value) for name, value in conditions.items()}, setup)
        except InputError as error:
            raise type(error)(fields={"scan": str(error)}) from None
        safe = {} if self.scan_keep_bias else self._safe_values
        bound = experiment.bound(setup and setup.with_usual(conditions), self._seed)
        return ScanPoint(bound, conditions, list(self._safe_values), safe, self.scan_settle)

    @classmethod
    def _is_parameter(cls, axis: Scanned) -> bool:
        return axis.spec.name in cls.scanned.model_fields

    @classmethod
    def _read_each(cls, spec: FieldSpec, values: Sequence[Any]) -> list[Any]:
        if spec.name in cls.scanned.model_fields:
            return cls.scanned.read_each(spec.name, values)
        return [float(in_si(value, spec.unit)) for value in values]

    @classmethod
    def _read_axes(cls, options: ScanOptions) -> list[Scanned]:
        axes, specs = [], cls.variable
        for name, given in options.scan.items():
            try:
                if name not in specs:
                    raise ValueError(f"that cannot be scanned; try {', '.join(specs)}")
                axis = read_values(name, given, specs[name])
                if not isinstance(axis.values, Span):
                    axis = replace(axis, values=cls._read_each(axis.spec, axis.values))
            except (ValueError, InputError) as error:
                raise InputError(fields={"scan": f"{name}: {error}"}) from None
            axes.append(axis)
        if len({axis.spec.name for axis in axes}) < len(axes):
            raise InputError(fields={"scan": "two of its names stand for the same setting"})
        return axes


def scannable(kind: type[Experiment], bench: BenchFile | None = None) -> dict[str, FieldSpec]:
    """List what a scan of an experiment can vary.

    Parameters
    ----------
    kind : type
        The experiment.
    bench : BenchFile, optional
        The bench whose own channels count too.

    Returns
    -------
    dict
        The channels and the parameters, by name. A channel for which the experiment has a
        parameter stands for that parameter.

    Examples
    --------
    >>> from labctl.engine import find_experiment
    >>> scannable(find_experiment("sweep"))["pressure"].unit
    'Pa'
    """
    return _scannable(kind, bench.settable_units() if bench else settable_units())


def _scannable(kind: type[Experiment], channel_units: Mapping[str, str]) -> dict[str, FieldSpec]:
    specs, channels = {spec.name: spec for spec in kind.specs()}, {}
    for name, unit in channel_units.items():
        if field := kind.field_for(name):
            channels[name] = specs[field]
        elif kind.drives_bench() and all(each.limit != name for each in kind.specs()):
            channels[name] = FieldSpec(name, float, unit, name, (), False, None, "", False)
    return channels | specs


def scan_of(kind: type[Experiment], channel_units: Mapping[str, str]) -> type[Scan]:
    return _scan_class(kind, tuple(channel_units.items()))


@cache
def _scan_class(kind: type[Experiment], channel_units: tuple[tuple[str, str], ...]) -> type[Scan]:
    fields: dict[str, Any] = dict.fromkeys(kind.model_fields, (Any, None))
    scan: type[Scan] = create_model(f"ScanOf{kind.__name__}", __base__=Scan, **fields)
    scan.scanned, scan.device = kind, kind.device
    scan.variable = _scannable(kind, dict(channel_units))
    return scan


def own_class(kind: type[Experiment]) -> type[Experiment]:
    """The class that its author wrote, whether or not it is scanned."""
    return kind.scanned if issubclass(kind, Scan) else kind


def _ends(axis: Scanned) -> list[Any]:
    values = axis.values
    return [values.at(0), values.at(1)] if isinstance(values, Span) else [values[0]]
