"""One run, from the check of its plan to the closing of its file."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from labctl.bench import BenchFile
from labctl.core.errors import InputError, InstrumentError, LabctlError, Stopped, explain
from labctl.core.events import (
    Ended,
    Event,
    Instruction,
    Live,
    Notice,
    Paused,
    Prompt,
    Started,
    Status,
)
from labctl.core.recorded import RecordedUnit
from labctl.core.results import Result, Row
from labctl.core.units import format_quantity
from labctl.storage import Header, Run, load, reserve_path

from .acquisition import Acquisition
from .findings import Findings
from .link import Link
from .messages import Answer, Begin, Finish, Interim, Pause, Stop
from .progress import Pace
from .recording import Recording
from .request import Request
from .tables import Tables
from .tasks import Preview, check_plan, walk


class Job:
    """A run in progress, on a thread of its own. Any thread may call its public methods."""

    def __init__(
        self,
        request: Request,
        file: BenchFile,
        link: Link,
        emit: Callable[[Event], None],
    ) -> None:
        self._file, self._link, self._emit = file, link, emit
        self.experiment, self.seed = request.experiment, request.seed
        self._options, self._setup = request.options, request.setup
        self.simulated = bool(self._setup) and file.simulated
        self._tables = Tables(self.experiment.tables)
        rate = self.experiment.setup.sample_rate if self._setup else 0.0
        self._acquisition = Acquisition(walk(self.experiment), rate, link)
        self._preview = Preview()
        self._pace = Pace(0)
        self._controls = threading.RLock()
        self._begun = self._paused = False
        self._stopped_as: Status | None = None
        self._findings = Findings()
        # Kept in case the analysis swallows it.
        self._cut_short_by: Exception | None = None
        self._said_early: list[Notice] = []
        self._prompt: Prompt | None = None
        self._over = threading.Event()
        self.path: Path | None = None
        self.ended: Ended | None = None
        self.rescue: Future[None] | None = None
        """After the worker has died, the making safe by its successor."""

    def start(self) -> None:
        threading.Thread(target=self._conduct, name="analysis", daemon=True).start()

    @property
    def playing(self) -> bool:
        """Whether the worker may have outputs on."""
        return self._begun and self.ended is None and not self._acquisition.over

    def pause(self, paused: bool = True) -> None:
        """Rest between two units, with the drive at zero. `pause(False)` goes on."""
        with self._controls:
            self._paused = paused
            self._tell(Pause(paused))

    def abort(self, status: Status = "aborted") -> None:
        """Drop the queued drive now and make the outputs safe. What was recorded is kept."""
        with self._controls:
            self._stopped_as = self._stopped_as or status
            self._tell(Stop())

    def answer(self, text: str = "") -> None:
        """Reply to the last Prompt."""
        self._prompt = None
        self._tell(Answer(text))

    def wait(self, ask: Callable[[str], str] | None = None) -> Run:
        """Return the run once it is finished or aborted, or raise what made it fail.

        Prompts go to `ask`, by default the console. Ctrl-C stops the run safely, then goes on.
        """
        ask = input if ask is None else ask
        try:
            # A wait without a timeout cannot be interrupted on Windows.
            while not self._over.wait(0.05):
                if prompt := self._prompt:
                    hint = "" if prompt.wants_reply else " Then press Enter."
                    self.answer(ask(f"{prompt.text}{hint} "))
        except BaseException as error:
            self.abort("failed" if isinstance(error, Exception) else "interrupted")
            self._emit(Notice("Stopping, and making the outputs safe."))
            self.join()
            if isinstance(error, EOFError):
                raise LabctlError("the run needs an operator, and no console is attached") from None
            raise
        assert self.ended is not None
        if self.ended.error or self.path is None:
            raise self.ended.error or Stopped("stopped before the run began")
        return load(self.path)

    def join(self) -> None:
        """Wait for the end, and answer nothing."""
        while not self._over.wait(0.05):
            pass

    def receive(self, message: object) -> None:
        """Take a message from the worker."""
        self._acquisition.receive(message)
        match message:
            case Notice(text, warning=True) | Instruction(text):
                self._findings.warn(text)
            case Prompt():
                self._prompt = message
            case Paused():
                self._pace.forget()

    def _tell(self, message: object) -> None:
        if self._begun and self.ended is None:
            self._link.send(message)

    def _conduct(self) -> None:
        error: BaseException | None = None
        try:
            self._analyse(self._check())
        except BaseException as raised:
            error = raised
        try:
            self.ended = self._close(error)
        except BaseException as raised:
            self.ended = Ended("failed", self.path, raised)
        self._emit(self.ended)
        self._over.set()

    def _check(self) -> Preview:
        if not self._setup:
            return Preview()
        preview = check_plan(self.experiment, self._file.instruments)
        seconds = format_quantity(preview.bench_time, "s", digits=3)
        self._say(f"Plan checked: {seconds} of drive on set-up {self._setup}.")
        return preview

    def _analyse(self, preview: Preview) -> None:
        self._preview, self._pace = preview, Pace(preview.units)
        units = self._units()
        for item in self.experiment.analyse(Recording(units, preview.units, self._say)):
            if isinstance(item, Row):
                self._begin()
                self._link.send(self._tables.block(item))
            elif isinstance(item, Result):
                self._findings.result = item
                self._emit(Live(item))
                if self._findings.due_for_saving():
                    self._tell(self._summary())
            else:
                raise InputError(f"analyse yields a Result or a Row, not {item!r:.80}")
            self._say("")
        for _ in units:
            pass
        if self._cut_short_by:
            raise self._cut_short_by

    def _units(self) -> Iterator[RecordedUnit]:
        try:
            self._begin()
            self._emit(self._pace.progress(0))
            self._pace.forget()
            for unit in self._acquisition.units():
                self._say("")
                yield unit
                self._emit(self._pace.progress(unit.number + 1))
        except Exception as error:
            self._cut_short_by = error
            raise

    def _summary(self) -> Interim:
        return self._findings.summary(self._acquisition.bench_time if self._setup else None)

    def _say(self, text: str) -> None:
        if self._stopped_as:
            self._cut_short_by = Stopped()
            raise self._cut_short_by
        if text:
            self._emit(Notice(text))
            if self._begun:
                self._link.send(Notice(text))
            else:
                self._said_early.append(Notice(text))

    def _begin(self) -> None:
        if self.path is not None:
            return
        self._link.opened.result()
        experiment, options = self.experiment, self._options
        header = Header(
            experiment=experiment.command_name(),
            parameters=experiment.model_dump(mode="json"),
            parameter_units={spec.name: spec.unit for spec in experiment.specs()},
            seed=self.seed,
            sample=options.sample,
            note=options.note,
            simulated=self.simulated,
            bench=self._file.text if self._setup else "",
            setup=self._setup,
            tables=list(self._tables.schemas),
        )
        with self._controls:
            self._say("")
            path = reserve_path(options.out, header.experiment, options.sample)
            schemas, demands = self._tables.schemas, self._preview.demands
            begin = Begin(path, header, schemas, options.realtime, options.raw, demands)
            reply = self._link.request(begin)
            self._begun = True
            self.pause(self._paused)
        try:
            reply.result()
        except LabctlError:
            path.unlink()
            raise
        self.path = path
        for notice in self._said_early:
            self._link.send(notice)
        self._emit(Started(path))

    def _close(self, error: BaseException | None) -> Ended:
        if self.path is not None:
            self._acquisition.end()
        # What went wrong on the bench matters more than what the analysis made of it.
        if not isinstance(self._acquisition.error, Stopped | None):
            error = self._acquisition.error
        status: Status = "failed" if error else "finished"
        if isinstance(error, Stopped):
            status, error = self._stopped_as or "aborted", None
        if self.path is None:
            return Ended(status, None, error)
        try:
            found = self._summary()
        except ValueError as unstorable:
            found, status, error = Interim({}, {}), "failed", unstorable
        finish = Finish(status, explain(error) if error else "", found.results, found.units)
        try:
            self._link.request(finish).result()
        except LabctlError as failure:
            status, error = "failed", failure
            self._link.join()
            with suppress(LabctlError):
                status = load(self.path).status
        if self.rescue and (failed_rescue := self.rescue.exception()):
            error = InstrumentError(f"{error}, and OUTPUTS MAY STILL BE ON: {failed_rescue}")
        return Ended(status, self.path, error, found.results, found.units)
