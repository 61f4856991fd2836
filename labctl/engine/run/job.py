"""Conducts one run, from the check of its plan to the closing of its file."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from enum import Enum
from pathlib import Path
from queue import Empty, SimpleQueue

from threadpoolctl import threadpool_limits

from labctl.bench import BenchFile
from labctl.bench.safety.pull_in_guard import Ringing
from labctl.core.errors import Interrupted, LabctlError, Stopped, explain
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
from labctl.core.results import Result
from labctl.engine.ipc.messages import Answer, Finish, OperatorReply, Pause, ResultsSoFar, Stop
from labctl.engine.ipc.worker_client import WorkerClient, WorkerLost
from labctl.engine.plan.stage import Steps
from labctl.engine.scan.experiment import Scan
from labctl.storage import Run, load

from .process_pool import ProcessPool
from .recorder import LocalRecorder, amend
from .recording import Recording, Services
from .request import Request
from .results import RunResults
from .sources import EndOfRecording, FileSource, LiveSource
from .stages import Stages

# After a stop, the run ends without an analysis that takes longer than this to notice.
_ANALYSIS_GRACE = 2.0


class RunState(Enum):
    """A run goes through these in order, except that it may go on after a pause."""

    CHECKING = "checking"
    """The plan is being checked, and the analysis prepares. There is no file yet."""
    RUNNING = "running"
    PAUSED = "paused"
    STOPPING = "stopping"
    ENDED = "ended"


class Job:
    """A run in progress, on a thread of its own. Any thread may call its public methods.

    `Bench.start` makes it.

    Attributes
    ----------
    state : RunState
        Where the run is in its life.
    path : Path or None
        Its file, once that exists.
    started : Future
        This is done once `path` is known.
    ended : labctl.events.Ended or None
        How it has ended.

    Examples
    --------
    >>> job = bench.start("sweep", points=21, realtime=True)
    >>> job.started.result()
    >>> job.pause()
    >>> job.abort()
    >>> job.wait().status
    'aborted'
    """

    def __init__(
        self,
        request: Request,
        file: BenchFile,
        worker: WorkerClient | None,
        emit: Callable[[Event], None],
        ringing: Ringing,
    ) -> None:
        self._request, self._file, self._emit = request, file, emit
        self._recorder = worker or LocalRecorder()
        shared = request, self._emit, self._say, self._check_cancelled
        self._source = LiveSource(*shared, file, worker, ringing) if worker else FileSource(*shared)
        self._stages = Stages(request, self._source, self._show_progress)
        self._results = RunResults(request, self._send)
        self._pool = ProcessPool(
            request.options.scheduler, self._check_cancelled, self._show_progress
        )
        self._changed, self._ending = threading.Condition(), threading.Lock()
        self._status_if_stopped: Status = "aborted"
        # The messages for the file wait here until it has been asked for. Then this is None.
        self._held_back: list[object] | None = []
        self._unread: Iterator[RecordedUnit] = iter(())
        # This is kept in case the analysis swallows it.
        self._cut_short_by: Exception | None = None
        self._prompt: Prompt | None = None
        self._replies: SimpleQueue[str] | None = None
        self.experiment, self.seed, self.plays = request.experiment, request.seed, request.plays
        self.simulated = request.is_simulated(file)
        self.state = RunState.CHECKING
        self.path: Path | None = None
        self.started: Future[None] = Future()
        self.ended: Ended | None = None

    def start(self) -> None:
        threading.Thread(target=self._conduct, name="analysis", daemon=True).start()

    def pause(self, paused: bool = True) -> None:
        """Rest between two units, with the drive at zero.

        Parameters
        ----------
        paused : bool
            False lets the run go on.
        """
        with self._changed:
            if not self._is_stopped:
                going = RunState.RUNNING if self._has_file else RunState.CHECKING
                self._enter(RunState.PAUSED if paused else going)
                self._send(Pause(paused))

    def abort(self, status: Status = "aborted") -> None:
        """Drop the queued drive now, and make the outputs safe. What was recorded is kept.

        Parameters
        ----------
        status : str
            The status that the run's file gets.
        """
        with self._changed:
            if self._is_stopped:
                return
            self._status_if_stopped = status
            self._send(Stop())
            self._enter(RunState.STOPPING)
        threading.Thread(target=self._end_regardless, name="stop", daemon=True).start()

    def answer(self, text: str = "") -> None:
        """Reply to the last `Prompt` event.

        Parameters
        ----------
        text : str
            The operator's reply. A confirmation needs none.
        """
        self._prompt = None
        if replies := self._replies:
            replies.put(text)
        elif self._has_file:
            self._send(Answer(text))

    def wait(self, ask: Callable[[str], str] | None = None) -> Run:
        """Wait until the run is finished or aborted, or raise what made it fail.

        Ctrl-C first stops the run safely, and then reaches your code.

        Parameters
        ----------
        ask : callable, optional
            It gets the text of each prompt, and returns the reply. The default is `input`.

        Returns
        -------
        Run
        """
        ask = input if ask is None else ask
        try:
            while not self._has_ended_within(0.05):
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
        """Wait for the end, and answer no prompt."""
        # A wait without a timeout cannot be interrupted on Windows.
        while not self._has_ended_within(0.05):
            pass

    def receive(self, message: object) -> None:
        """Take a message from the worker. Until the file is asked for, none concerns this run."""
        if not self._has_file:
            return
        self._source.receive(message)
        match message:
            case Notice(text, warning=True) | Instruction(text):
                self._results.warn(text)
            case Prompt():
                self._prompt = message
            case Paused():
                self._stages.progress.forget_pace()

    @property
    def _is_stopped(self) -> bool:
        return self.state in (RunState.STOPPING, RunState.ENDED)

    @property
    def _has_file(self) -> bool:
        return self._held_back is None

    def _enter(self, state: RunState) -> None:
        with self._changed:
            self.state = state
            self._changed.notify_all()

    def _has_ended_within(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.state is RunState.ENDED, seconds)

    def _send(self, message: object) -> None:
        if (held_back := self._held_back) is not None:
            held_back.append(message)
        elif self.ended is None:
            self._recorder.send(message)

    def _conduct(self) -> None:
        error: BaseException | None = None
        try:
            for text in self._request.warnings():
                self._results.warn(text)
            count = self._stages.check_plan()
            # Idle threads of BLAS would spin on the core that the worker needs.
            with closing(self._pool), threadpool_limits(1, "blas"):
                self._pool.connect()
                self._analyse(self._recording(count))
        except BaseException as raised:
            error = raised
        self._end(error)

    def _analyse(self, recording: Recording) -> None:
        for item in self.experiment.analyse(recording):
            if self.ended:
                return
            if isinstance(item, Result):
                self._emit(Live(item))
                if self._results.replace_result(item) and self._has_file:
                    self._send(self._results_so_far())
            elif isinstance(item, Progress):
                self._emit(item)
            else:
                self._open_file()
                self._results.add_rows(item)
            self._check_cancelled()
        self._results.flush_rows()
        if not self._stages.is_complete:
            recording.stage(tuple, last=True)
        self._drain()

    def _recording(self, count: int) -> Recording:
        def units() -> Iterator[RecordedUnit]:
            try:
                self._open_file()
                for unit in self._stages.units():
                    self._pace_replay(unit)
                    self._check_cancelled()
                    yield unit
            except Exception as error:
                self._cut_short_by = error
                raise

        def add_stage(steps: Steps, is_last: bool) -> Recording:
            self._drain()
            return self._recording(self._stages.add(steps, is_last))

        self._unread = units()
        services = Services(self._say, self._check_cancelled, self._ask, add_stage, self._pool)
        return Recording(self._unread, count, services)

    def _drain(self) -> None:
        for _ in self._unread:
            pass
        if self._cut_short_by:
            raise self._cut_short_by

    def _open_file(self) -> None:
        if self.path is not None:
            return
        begin = self._request.begin(self._file, self._stages.expected, self._results.tables.schemas)
        with self._changed:
            self._check_cancelled()
            held_back, self._held_back = self._held_back or [], None
            reply = self._recorder.request(begin)
            self.pause(self.state is RunState.PAUSED)
        self.path = reply.result()
        for message in held_back:
            if isinstance(message, Notice):
                self._send(message)
        self.started.set_result(None)
        self._emit(Started(self.path))

    def _check_cancelled(self) -> None:
        if self._is_stopped:
            self._cut_short_by = Stopped()
            raise self._cut_short_by

    def _say(self, text: str) -> None:
        self._check_cancelled()
        if text:
            self._emit(Notice(text))
            self._send(Notice(text))

    def _ask(self, prompt: Prompt) -> str:
        recorded, reply = self._request.recorded, None
        if recorded and (reply := next(recorded.answers, None)) is not None:
            return reply
        if self._request.replays:
            raise EndOfRecording
        self._open_file()
        self._replies = replies = SimpleQueue[str]()
        self._prompt = prompt
        self._emit(prompt)
        while reply is None:
            self._check_cancelled()
            if self._source.error:
                raise self._source.error
            with suppress(Empty):
                reply = replies.get(timeout=0.1)
        self._replies = None
        self._send(OperatorReply(reply))
        return reply

    def _show_progress(self, progress: Progress) -> None:
        """A scan counts its points, and not their units."""
        if not isinstance(self.experiment, Scan):
            self._emit(progress)

    def _pace_replay(self, unit: RecordedUnit) -> None:
        if not self._request.replays:
            return
        with self._changed:
            self._changed.wait_for(
                lambda: self._is_stopped, unit.duration * self._request.options.realtime
            )
        if self.state is RunState.PAUSED:
            self._emit(Paused(True))
            with self._changed:
                self._changed.wait_for(lambda: self.state is not RunState.PAUSED)
            self._emit(Paused(False))

    def _is_catching_up(self) -> bool:
        """Until a resumed run has caught up, its file holds more than its analysis has found."""
        recorded = self._request.recorded
        return bool(recorded and self.plays and self._stages.units_analysed < recorded.whole)

    def _results_so_far(self) -> ResultsSoFar:
        if (recorded := self._request.recorded) and self._is_catching_up():
            return ResultsSoFar(recorded.run.results, recorded.run.result_units)
        return self._results.so_far(
            self._stages.bench_time if self.experiment.drives_bench() else None
        )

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

    def _end_regardless(self) -> None:
        while self._has_file and self._source.may_have_outputs_on:
            if self._has_ended_within(0.05):
                return
        if not self._has_ended_within(_ANALYSIS_GRACE):
            self._end(Stopped())

    def _end(self, error: BaseException | None) -> None:
        with self._ending:
            if self.ended:
                return
            try:
                self.ended = self._close(error)
            except BaseException as raised:
                self.ended = Ended("failed", self.path, raised)
        for data in self._request.temporary:
            data.delete()
        self._emit(self.ended)
        self._enter(RunState.ENDED)

    def _close(self, error: BaseException | None) -> Ended:
        if self.path is not None:
            self._source.end()
            # What went wrong on the bench matters more than what the analysis made of it.
            if not isinstance(self._source.error, Stopped | None):
                error = self._source.error
        with suppress(Exception):
            self._results.flush_rows()
        status = _status_of(error)
        if isinstance(error, Stopped | EndOfRecording):
            status, error = self._status_if_stopped, None
        return (
            Ended(status, None, error)
            if self.path is None
            else self._finish_file(self.path, status, error)
        )

    def _finish_file(self, path: Path, status: Status, error: BaseException | None) -> Ended:
        plots = b"" if self._is_catching_up() else self._results.encoded_plots()
        try:
            found = self._results_so_far()
        except ValueError as unstorable:
            found, status, error = ResultsSoFar({}, {}), "failed", unstorable
        finish = Finish(status, explain(error) if error else "", found.results, found.units, plots)
        try:
            # The file may have been renamed meanwhile.
            self.path = path = self._recorder.request(finish).result() or path
        except LabctlError as failure:
            error = error if isinstance(failure, WorkerLost) and error else failure
            if not isinstance(failure, WorkerLost):
                # The file has no room for them.
                finish = replace(finish, plots=b"")
            self._recorder.join()
            status = amend(path, replace(finish, status=_status_of(error), error=explain(error)))
        return Ended(status, path, error, found.results, found.units)


def _status_of(error: BaseException | None) -> Status:
    if isinstance(error, Interrupted):
        return "failed" if isinstance(error, WorkerLost) and error.failures else "interrupted"
    return "failed" if error else "finished"
