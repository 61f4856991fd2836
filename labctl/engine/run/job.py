"""One run, from the check of its plan to the closing of its file."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

from threadpoolctl import threadpool_limits

from labctl.bench import BenchFile
from labctl.bench.safety.ringing import Ringing
from labctl.core.errors import InputError, Interrupted, LabctlError, Stopped, explain
from labctl.core.events import (
    Ended,
    Event,
    Instruction,
    Live,
    Notice,
    Paused,
    Progress,
    Prompt,
    Started,
    Status,
)
from labctl.core.recorded import RecordedUnit
from labctl.core.results import Result, Row, Rows
from labctl.storage import Run, load

from .live_source import Acquisition
from .stages import Course, EndOfRecording
from .results import Findings
from labctl.engine.ipc.worker_client import Link, WorkerLost
from labctl.engine.ipc.messages import Answer, Finish, Interim, Pause, Stop, Told
from .process_pool import Pool
from .recording import Recording, Services, Steps
from .request import Request
from .tables import RowBatches
from .recorder import LocalScribe, amend
from .tables import Lines, Tables, as_lines

# After a stop, the run ends without an analysis that takes longer than this to notice.
_ANALYSIS_GRACE = 2.0


class Job:
    """A run in progress, on a thread of its own. Any thread may call its public methods.

    Without a `link`, it needs no instrument, and this process writes its file.
    """

    def __init__(
        self,
        request: Request,
        file: BenchFile,
        link: Link | None,
        emit: Callable[[Event], None],
        ringing: Ringing,
    ) -> None:
        self._request, self._file, self._link, self._emit = request, file, link, emit
        self._scribe = link or LocalScribe()
        self.experiment, self.seed = request.experiment, request.seed
        self.plays = request.plays
        self.simulated = request.is_simulated(file)
        self._tables = Tables(self.experiment.schemas(), request.stored_tables())
        self._batches = RowBatches(self._write)
        self._acquisition = Acquisition(link, ringing) if link else None
        self._findings = Findings()
        self._course: Course | None = None
        self._unread: Iterator[RecordedUnit] = iter(())
        self._controls, self._ending = threading.RLock(), threading.Lock()
        self._begun = False
        self._stopped_as: Status | None = None
        self._stopped, self._going, self._over = (threading.Event() for _ in range(3))
        self._going.set()
        # Kept in case the analysis swallows it.
        self._cut_short_by: Exception | None = None
        self._said_early: list[Notice] = []
        self._prompt: Prompt | None = None
        self._replies: SimpleQueue[str] | None = None
        self._pool = Pool(request.options.scheduler, lambda: self._say(""), self._emit_usual)
        self.path: Path | None = None
        self.started: Future[None] = Future()
        """Done once `path` is known."""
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
        if replies := self._replies:
            replies.put(text)
        else:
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
            case Paused() if self._course:
                self._course.pace.forget()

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

    def _emit_usual(self, event: Event) -> None:
        if not (isinstance(event, Progress) and self.experiment.reports_progress):
            self._emit(event)

    def _tell(self, message: object) -> None:
        if self._begun and self.ended is None:
            self._scribe.send(message)

    def _conduct(self) -> None:
        error: BaseException | None = None
        try:
            if past := self._request.past:
                past.before_unit = self._pace_replay
                for text in past.warnings():
                    self._findings.warn(text)
            if self._request.options.allow_pull_in:
                self._findings.warn("This ran without the pull-in guard.")
            self._course = course = Course(
                self._request, self._file, self._acquisition, self._emit_usual, self._say
            )
            # Idle threads of BLAS spin, on the core that the worker needs. `Pool` uses the others.
            with closing(self._pool), threadpool_limits(1, "blas"):
                self._pool.connect()
                self._analyse(self._recording(course, course.plan.units))
        except BaseException as raised:
            error = raised
        self._end(error)

    def _analyse(self, recording: Recording) -> None:
        batched: set[type] = set()
        for item in self.experiment.analyse(recording):
            if self.ended:
                return
            if type(item) in batched:
                self._batches.add(item)  # type: ignore[arg-type]
            elif isinstance(item, Row | Rows | Lines):
                self._begin()
                self._batches.flush()
                self._write(item)
                # A text that is too long must not take the rows before it along.
                if isinstance(item, Row) and str not in map(type, vars(item).values()):
                    batched.add(type(item))
            elif isinstance(item, Progress):
                self._emit(item)
            elif isinstance(item, Result):
                self._findings.result = item
                self._emit(Live(item))
                if self._findings.due_for_saving():
                    self._tell(self._summary())
            else:
                raise InputError(f"analyse yields a Result or a Row, not {item!r:.80}")
            if self._stopped_as:
                self._say("")
        self._batches.flush()
        if self._course and not self._course.is_complete:
            recording.stage(tuple, last=True)
        self._drain()

    def _write(self, item: Row | Rows | Lines) -> None:
        for message in self._tables.messages(as_lines(item)):
            self._tell(message)

    def _recording(self, course: Course, count: int) -> Recording:
        def units() -> Iterator[RecordedUnit]:
            try:
                self._begin()
                yield from course.units()
            except Exception as error:
                self._cut_short_by = error
                raise

        def add_stage(steps: Steps, is_last: bool) -> Recording:
            self._drain()
            return self._recording(course, course.add(steps, is_last))

        self._unread = units()
        return Recording(self._unread, count, Services(self._say, self._ask, add_stage, self._pool))

    def _ask(self, prompt: Prompt) -> str:
        past, reply = self._request.past, None
        if past and (reply := next(past.answers, None)) is not None:
            return reply
        if self._request.replays:
            raise EndOfRecording
        self._begin()
        self._replies = replies = SimpleQueue[str]()
        self._prompt = prompt
        self._emit(prompt)
        while reply is None:
            self._say("")
            if self._acquisition and self._acquisition.over.is_set() and self._acquisition.error:
                raise self._acquisition.error
            with suppress(Empty):
                reply = replies.get(timeout=0.1)
        self._replies = None
        self._tell(Told(reply))
        return reply

    def _drain(self) -> None:
        for _ in self._unread:
            pass
        if self._cut_short_by:
            raise self._cut_short_by

    def _pace_replay(self, unit: RecordedUnit) -> None:
        if self._request.replays and self._request.options.realtime:
            self._stopped.wait(unit.duration)
        if self._request.replays and not self._going.is_set():
            self._emit(Paused(True))
            self._going.wait()
            self._emit(Paused(False))

    def _is_catching_up(self) -> bool:
        """Until a resumed run has, what its file holds is more than what it has found."""
        past, course = self._request.past, self._course
        return bool(past and self._link and course and course.analysed < past.whole)

    def _summary(self) -> Interim:
        if (past := self._request.past) and self._is_catching_up():
            return Interim(past.run.results, past.run.result_units)
        sources = [each.bench_time for each in (self._request.past, self._acquisition) if each]
        return self._findings.summary(sum(sources) if self.experiment.drives_bench() else None)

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
        assert self._course is not None
        begin = self._request.begin(self._file, self._course.outlook, self._tables.schemas)
        with self._controls:
            self._say("")
            self._begun = True
            reply = self._scribe.request(begin)
            self.pause(not self._going.is_set())
        self.path = path = reply.result()
        for notice in self._said_early:
            self._tell(notice)
        self.started.set_result(None)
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
            if self._course:
                self._course.end()
            # What went wrong on the bench matters more than what the analysis made of it.
            if not isinstance(self._acquisition.error, Stopped | None):
                error = self._acquisition.error
        with suppress(Exception):
            self._batches.flush()
        if isinstance(error, EndOfRecording):
            error = Stopped()
        status = _status_of(error)
        if isinstance(error, Stopped):
            status, error = self._stopped_as or "aborted", None
        if self.path is None:
            return Ended(status, None, error)
        plots = b"" if self._is_catching_up() else self._findings.plots()
        try:
            found = self._summary()
        except ValueError as unstorable:
            found, status, error = Interim({}, {}), "failed", unstorable
        finish = Finish(status, explain(error) if error else "", found.results, found.units, plots)
        try:
            # The file may have been renamed meanwhile.
            self.path = self._scribe.request(finish).result() or self.path
        except LabctlError as failure:
            error = error if isinstance(failure, WorkerLost) and error else failure
            if not isinstance(failure, WorkerLost):
                # The file has no room for them.
                finish = replace(finish, plots=b"")
            if self._link:
                self._link.join()
            status = amend(
                self.path, replace(finish, status=_status_of(error), error=explain(error))
            )
        return Ended(status, self.path, error, found.results, found.units)


def _status_of(error: BaseException | None) -> Status:
    if isinstance(error, Interrupted):
        return "failed" if isinstance(error, WorkerLost) and error.failures else "interrupted"
    return "failed" if error else "finished"
