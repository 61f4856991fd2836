"""One run, from the check of its plan to the closing of its file."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from labctl.bench import BenchFile
from labctl.core.errors import InputError, Interrupted, LabctlError, Stopped, explain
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
from labctl.storage import Run, load

from .acquisition import Acquisition
from .checking import check_request
from .findings import Findings
from .link import Link, WorkerLost
from .messages import Answer, Finish, Interim, Pause, Stop
from .progress import Pace
from .recording import Recording
from .request import Request
from .scribe import LocalScribe
from .tables import Tables
from .tasks import Preview

# After a stop, the run ends without an analysis that takes longer than this to notice.
_ANALYSIS_GRACE = 2.0


class Job:
    """A run in progress, on a thread of its own. Any thread may call its public methods.

    Without a `link`, it needs no instrument, and this process writes its file.
    """

    def __init__(
        self, request: Request, file: BenchFile, link: Link | None, emit: Callable[[Event], None]
    ) -> None:
        self._request, self._file, self._link, self._emit = request, file, link, emit
        self._scribe = link or LocalScribe()
        self.experiment, self.seed = request.experiment, request.seed
        self.simulated = request.is_simulated(file)
        self._tables = Tables(self.experiment.tables)
        self._acquisition = Acquisition(link) if link else None
        self._preview, self._pace, self._findings = Preview(), Pace(0), Findings()
        self._controls, self._ending = threading.RLock(), threading.Lock()
        self._begun = False
        self._stopped_as: Status | None = None
        self._stopped, self._going, self._over = (threading.Event() for _ in range(3))
        self._going.set()
        # Kept in case the analysis swallows it.
        self._cut_short_by: Exception | None = None
        self._said_early: list[Notice] = []
        self._prompt: Prompt | None = None
        self.path: Path | None = None
        self.ended: Ended | None = None

    def start(self) -> None:
        threading.Thread(target=self._conduct, name="analysis", daemon=True).start()

    def pause(self, paused: bool = True) -> None:
        """Rest between two units, with the drive at zero. `pause(False)` goes on."""
        with self._controls:
            if paused and not self._stopped_as:
                self._going.clear()
            else:
                self._going.set()
            self._tell(Pause(paused))

    def abort(self, status: Status = "aborted") -> None:
        """Drop the queued drive now and make the outputs safe. What was recorded is kept."""
        with self._controls:
            if self._stopped_as or self.ended:
                return
            self._stopped_as = status
            self._tell(Stop())
            self._stopped.set()
            self._going.set()
        threading.Thread(target=self._end_regardless, name="stop", daemon=True).start()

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
            self._stop_and_join("failed" if isinstance(error, Exception) else "interrupted")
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
        if self._acquisition and self._begun:
            self._acquisition.receive(message)
        match message:
            case Notice(text, warning=True) | Instruction(text) if self._begun:
                self._findings.warn(text)
            case Prompt():
                self._prompt = message
            case Paused():
                self._pace.forget()

    def _stop_and_join(self, status: Status) -> None:
        """A second Ctrl-C is held off, so that a failure to switch off is still seen."""
        try:
            self.abort(status)
            self._emit(Notice("Stopping, and making the outputs safe."))
            self.join()
        except KeyboardInterrupt:
            self.abort(status)
            self._emit(
                Notice("Still making the outputs safe. Another Ctrl-C leaves that to the worker.")
            )
            self.join()

    def _tell(self, message: object) -> None:
        if self._begun and self.ended is None:
            self._scribe.send(message)

    def _conduct(self) -> None:
        error: BaseException | None = None
        try:
            self._preview = check_request(self._request, self._file, self._say)
            self._analyse()
        except BaseException as raised:
            error = raised
        self._end(error)

    def _analyse(self) -> None:
        self._pace = Pace(self._preview.units)
        units = self._units()
        for item in self.experiment.analyse(Recording(units, self._preview.units, self._say)):
            if self.ended:
                return
            if isinstance(item, Row):
                self._begin()
                self._tell(self._tables.block(item))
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
            for source in (self._recorded_units, self._played_units):
                for unit in source():
                    self._say("")
                    yield unit
                    self._emit(self._pace.progress(unit.number + 1))
                self._pace.forget()
        except Exception as error:
            self._cut_short_by = error
            raise

    def _recorded_units(self) -> Iterator[RecordedUnit]:
        request = self._request
        if not (past := request.past):
            return
        for text in past.warnings():
            self._findings.warn(text)
        paced = request.replays and request.options.realtime
        for unit in past.units(self._emit, self._stopped if paced else None):
            if request.replays and not self._going.is_set():
                self._emit(Paused(True))
                self._going.wait()
                self._emit(Paused(False))
            yield unit
        if request.replays and past.whole < self._preview.units:
            self._say(f"The recording ends after {past.whole} of {self._preview.units} units.")
            self._stopped_as = "interrupted" if past.run.status == "interrupted" else "aborted"
            raise Stopped

    def _played_units(self) -> Iterator[RecordedUnit]:
        if self._acquisition:
            steps = self._request.steps(self._preview.units)
            yield from self._acquisition.units(steps, self.experiment.setup.sample_rate)

    def _summary(self) -> Interim:
        sources = [each.bench_time for each in (self._request.past, self._acquisition) if each]
        return self._findings.summary(sum(sources) if sources else None)

    def _say(self, text: str) -> None:
        if self._stopped_as:
            self._cut_short_by = Stopped()
            raise self._cut_short_by
        if text:
            self._emit(Notice(text))
            if self._begun:
                self._tell(Notice(text))
            else:
                self._said_early.append(Notice(text))

    def _begin(self) -> None:
        if self.path is not None:
            return
        if self._link:
            self._link.opened.result()
        begin = self._request.begin(self._file, self._preview, self._tables.schemas)
        with self._controls:
            self._say("")
            self._begun = True
            reply = self._scribe.request(begin)
            self.pause(not self._going.is_set())
        self.path = path = reply.result()
        for notice in self._said_early:
            self._tell(notice)
        self._emit(Started(path))

    def _end_regardless(self) -> None:
        while self._acquisition and self._begun and not self._acquisition.over.wait(0.05):
            if self.ended:
                return
        if not self._over.wait(_ANALYSIS_GRACE):
            self._end(Stopped())

    def _end(self, error: BaseException | None) -> None:
        with self._ending:
            if self.ended:
                return
            try:
                self.ended = self._close(error)
            except BaseException as raised:
                self.ended = Ended("failed", self.path, raised)
        self._emit(self.ended)
        self._over.set()

    def _close(self, error: BaseException | None) -> Ended:
        if self._acquisition and self.path is not None:
            self._acquisition.end()
            # What went wrong on the bench matters more than what the analysis made of it.
            if not isinstance(self._acquisition.error, Stopped | None):
                error = self._acquisition.error
        status = _status_of(error)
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
            self._scribe.request(finish).result()
        except LabctlError as failure:
            error = error if isinstance(failure, WorkerLost) and error else failure
            status = self._finish_for_the_worker(self.path, error, found)
        return Ended(status, self.path, error, found.results, found.units)

    def _finish_for_the_worker(self, path: Path, error: BaseException, found: Interim) -> Status:
        """Returns the status that the file then has."""
        if self._link:
            self._link.join()
        with suppress(LabctlError, OSError):
            if load(path).status != "finished":
                finish = Finish(_status_of(error), explain(error), found.results, found.units)
                LocalScribe.amend(path, finish)
        with suppress(LabctlError):
            return load(path).status
        return "failed"


def _status_of(error: BaseException | None) -> Status:
    if isinstance(error, Interrupted):
        return "failed" if isinstance(error, WorkerLost) and error.failures else "interrupted"
    return "failed" if error else "finished"
