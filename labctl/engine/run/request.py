"""Turns what a user asked for into a checked experiment, bound to a set-up and a seed."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from labctl.bench import BenchFile
from labctl.bench.channels.channel import channels_of, units_of
from labctl.bench.safety.limits import check_fields
from labctl.core.errors import InputError
from labctl.core.recorded import Schema, streams_for
from labctl.devices.device import check_measured, device_of
from labctl.devices.setup import KnownDevice, Setup
from labctl.engine.catalogue import find_experiment, source_of
from labctl.engine.experiment import Experiment
from labctl.engine.ipc.messages import Begin
from labctl.engine.plan.stage import FixedSteps, Stage, Steps
from labctl.engine.plan.validation import PlanSummary
from labctl.engine.resume.digests import code_digest, given_files
from labctl.engine.resume.recorded_run import RecordedRun
from labctl.engine.scan.axes_and_ranges import ScanOptions
from labctl.engine.scan.experiment import Scan, own_class, scan_of
from labctl.readers.python_data import PythonData
from labctl.storage import Header, Run, load
from labctl.storage.atomic_files import DEFAULT_FOLDER
from labctl.storage.reader import Stream

from .options import RunOptions

Runnable = str | Experiment | type[Experiment]
# The only options that a run's file keeps, and that are taken from one. It keeps `setup` only if
# that was named, because a repeat must not overrule what is `wired` by then.
STORED_OPTIONS = (*KnownDevice.model_fields, "raw", "setup")
_RESERVED = {
    *RunOptions.model_fields,
    *ScanOptions.model_fields,
    "bench",
    "experiment",
    "json",
    "help",
    "preview",
}


@dataclass(frozen=True)
class Request:
    experiment: Experiment
    options: RunOptions
    setup: str
    """The name of the set-up, which is empty for a study."""
    seed: int
    recorded: RecordedRun | None = None
    """The run that is replayed or resumed."""
    replays: bool = False
    code: str = ""
    """The digest of a user's own experiment, taken before any of it has run."""
    temporary: tuple[PythonData, ...] = ()
    """The copies of DataFrames and arrays that are deleted when the run ends."""

    @property
    def plays(self) -> bool:
        """Whether it needs the instruments."""
        return self.experiment.drives_bench() and not self.replays

    @property
    def resumes(self) -> RecordedRun | None:
        return None if self.replays else self.recorded

    @cached_property
    def channel_units(self) -> dict[str, str]:
        return units_of(channels_of(self.experiment.setup)) if self.setup else {}

    def fixed(self, steps: Steps) -> FixedSteps:
        return FixedSteps(steps, self.channel_units)

    def with_outlook(self, plan: Steps) -> Stage:
        return Stage(self.fixed(lambda: chain(plan(), self.experiment.outlook())))

    def warnings(self) -> list[str]:
        """Return the warnings with which the run starts."""
        unguarded = ["This ran without the pull-in guard."] * self.options.allow_pull_in
        return [*(self.recorded.warnings() if self.recorded else ()), *unguarded]

    def is_simulated(self, file: BenchFile) -> bool:
        if self.recorded:
            return self.recorded.run.simulated
        return file.simulated if self.plays else self.experiment.studies_simulated_data()

    def stored_tables(self) -> dict[str, Stream] | None:
        """The tables that a resumed run has written already."""
        run = self.resumes.run if self.resumes else None
        return {name: run.streams[name] for name in run.tables} if run else None

    def begin(self, file: BenchFile, expected: PlanSummary, tables: dict[str, Schema]) -> Begin:
        experiment, options, recorded = self.experiment, self.options, self.recorded
        origin: dict[str, Any] = {}
        if self.setup and not self.replays:
            origin = {"bench": file.text, "bench_path": file.path}
        elif recorded and self.replays:
            run = recorded.run
            origin = {
                "bench": run.bench,
                "instruments": run.instruments,
                "replay_of": str(run.path),
            }
        # A scan of a study has streams too, though empty, so that it is resumed like any other.
        records = self.plays or (isinstance(experiment, Scan) and not self.replays)
        descriptions = {name: data.description for name, data in experiment.python_data().items()}
        header = Header(
            experiment=experiment.command_name(),
            parameters=experiment.model_dump(mode="json") | descriptions,
            parameter_units={spec.name: spec.unit for spec in experiment.specs()},
            seed=self.seed,
            source=source_of(own_class(type(experiment))),
            code=self.code,
            options=self._options_that_matter(),
            files=given_files(experiment, with_paths=records),
            sample=options.sample,
            note=options.note,
            simulated=self.is_simulated(file),
            setup=self.setup,
            setup_values=experiment.setup.model_dump(mode="json") if self.setup else {},
            tables=list(tables),
            **origin,
        )
        extra_inputs = experiment.setup.extra_inputs if self.setup else ()
        may_read = expected.reads_channels or (self.plays and experiment.has_stages)
        channels = self.channel_units if may_read else {}
        streams = streams_for(extra_inputs, expected.demodulators, channels, options.raw)
        resume = self.resumes.resume() if self.resumes else None
        # The worker's own folder is the one in which it started.
        options = options.model_copy(update={"out": (options.out or DEFAULT_FOLDER).absolute()})
        return Begin(
            header, tables | (streams if records else {}), options, expected.requirements, resume
        )

    def _options_that_matter(self) -> dict[str, Any]:
        """Return the options that repeating or resuming the run needs."""
        twin = self.options.twin
        chosen = {name: getattr(self.options, name) for name in STORED_OPTIONS}
        chosen |= {"twin": twin and str(twin.absolute())}
        return {name: value for name, value in chosen.items() if value}


def informed_setup(file: BenchFile, name: str, known: KnownDevice) -> Setup:
    """Return a set-up with what the run's options say of its device."""

    def load_run(path: str | Path) -> Run:
        run = load(path)
        if not file.simulated:
            check_measured(run)
        return run

    return device_of(file.setups[name]).with_knowledge(known, load_run)


def prepare(runnable: Runnable, settings: Mapping[str, Any], file: BenchFile) -> Request:
    """`settings` holds the experiment's parameters and the run's options together."""
    parameters = dict(settings)
    given = {name: parameters.pop(name) for name in RunOptions.model_fields if name in parameters}
    if isinstance(runnable, Experiment):
        kind, parameters = type(runnable), runnable.model_dump() | parameters
    else:
        kind = find_experiment(runnable) if isinstance(runnable, str) else runnable
    if taken := _RESERVED & set(kind.model_fields):
        raise InputError(f"rename the parameter {taken.pop()}: every run has such an option")
    if hasattr(kind, "analyze") and kind.analyse is Experiment.analyse:
        raise InputError(f"{kind.__name__} has a method analyze; labctl calls it analyse")
    scan = {name: parameters.pop(name, None) for name in ScanOptions.model_fields}
    if scan := {name: value for name, value in scan.items() if value is not None}:
        kind, parameters = scan_of(kind, file.settable_units()), parameters | scan
    code = code_digest(own_class(kind))
    copies = kind.copy_python_data(parameters)
    parameters |= {name: copy.path for name, copy in copies.items()}
    experiment, options = kind(**parameters), RunOptions.parse(given)
    seed = secrets.randbelow(10**9) if options.seed is None else options.seed
    setup = file.choose_setup(kind.device, options.setup) if experiment.needs_setup() else ""
    experiment = experiment.bound(informed_setup(file, setup, options) if setup else None, seed)
    if setup:
        check_fields(experiment, experiment.setup)
    return Request(experiment, options, setup, seed, code=code, temporary=tuple(copies.values()))
