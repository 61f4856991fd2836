"""The state of an open bench: its worker, its run and its listener.

labctl's threads refer to this and never to the `Bench`, so that a `Bench` which its program has
dropped can be noticed and made safe.
"""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from labctl.bench import BenchFile
from labctl.bench.instruments.addresses import instrument_names
from labctl.bench.safety.pull_in_guard import Ringing
from labctl.bench.safety.safe_state import rescue
from labctl.core.errors import InstrumentError, LabctlError
from labctl.core.events import Event, Instruction, Notice, Readings
from labctl.engine.ipc.messages import OutputsOff
from labctl.engine.ipc.worker_client import WorkerClient, WorkerLost
from labctl.engine.run.job import Job
from labctl.engine.run.request import Request
from labctl.storage import repair_abandoned

from .oscilloscope import Scope

Listener = Callable[[Event], None]

_LOG = logging.getLogger("labctl")
_LONGEST_PULSE = 1.0
_OPEN: set["Session"] = set()


class Session:
    def __init__(self, file: BenchFile, listener: Listener | None) -> None:
        self.file, self.listener = file, listener
        self.lock = threading.RLock()
        self.worker: WorkerClient | None = None
        self.scope: Scope | None = None
        self.readings: dict[str, float] = {}
        self.ringing = Ringing(file)
        self.pulse: float | None = None
        self.stops = 0
        self._job: Job | None = None
        self._closed = False
        _OPEN.add(self)
        atexit.register(self.close)

    @property
    def job(self) -> Job | None:
        job = self._job
        return job if job and job.ended is None else None

    def start(self, request: Request) -> Job:
        with self.lock:
            self.check_free()
            self.stop_scope()
            worker = self.started_worker() if request.plays else None
            self._job = Job(request, self.file, worker, self.emit, self.ringing)
            self._job.start()
            return self._job

    def stop_scope(self) -> None:
        with self.lock:
            if self.scope:
                self.scope.stop()
            self.scope = None

    def outputs_off(self) -> Future[None]:
        with self.lock:
            self.stops += 1
            self.stop_scope()
            if self._job:
                self._job.abort()
            asked = self.worker.request(OutputsOff()) if self.worker else None

        def see_to_it() -> None:
            if holders := self._other_holders():
                for done in [holder.outputs_off() for holder in holders]:
                    done.result()
            elif asked and not isinstance(asked.exception(), WorkerLost):
                asked.result()
            elif failures := rescue(self.file, self._deliver):
                raise InstrumentError("; ".join(failures))

        thread = ThreadPoolExecutor(1, "outputs off")
        try:
            return thread.submit(see_to_it)
        finally:
            thread.shutdown(wait=False)

    def close(self) -> None:
        atexit.unregister(self.close)
        with self.lock:
            self._closed, self.pulse = True, None
            self.stops += 1
            self.stop_scope()
        try:
            if self._job:
                self._job.abort("interrupted")
                self._job.join()
        finally:
            if self.worker:
                self.worker.hang_up()
        if self.worker:
            self.worker.join()
        _OPEN.discard(self)

    def close_when_idle(self) -> None:
        """Return at once, since the garbage collector may call this under any lock."""

        def finish_and_close() -> None:
            if job := self._job:
                job.join()
            self.close()

        if not self._closed:
            threading.Thread(target=finish_and_close, name="closing", daemon=True).start()

    def idle_worker(self) -> WorkerClient:
        self.check_free()
        return self.started_worker()

    def check_free(self) -> None:
        if self._closed:
            raise LabctlError("the bench is closed")
        if self.job:
            raise LabctlError("the bench is busy with another run")

    def started_worker(self) -> WorkerClient:
        with self.lock:
            worker = self.worker
            if (
                worker is None
                or worker.lost
                or (worker.opened.done() and worker.opened.exception())
            ):
                worker = self.worker = WorkerClient(
                    self.file, self._deliver, self._after_death, self._is_responsive
                )
            return worker

    def emit(self, event: Event) -> None:
        try:
            if self.listener is not None:
                self.listener(event)
            elif isinstance(event, Instruction) or (isinstance(event, Notice) and event.warning):
                _LOG.warning(event.text)
        except Exception:
            _LOG.exception("A listener failed; the run goes on.")

    @property
    def _holds_instruments(self) -> bool:
        return bool(self.worker and self.worker.is_open and not (self._closed or self.worker.lost))

    def _other_holders(self) -> list["Session"]:
        """The sessions of this program that keep this one from its instruments."""
        others = [other for other in _OPEN.copy() if other._holds_instruments]
        if self in others or not others:
            return []
        names = instrument_names(self.file)
        return [other for other in others if names & instrument_names(other.file)]

    def _is_responsive(self) -> bool:
        pulse = self.pulse
        return pulse is None or time.monotonic() - pulse < _LONGEST_PULSE

    def _after_death(self, setup: str, tell: Listener) -> list[str]:
        tell(Notice("The worker process was lost.", warning=True))
        try:
            failures = rescue(self.file, tell, setup)
        except LabctlError as error:
            failures = [f"OUTPUTS MAY STILL BE ON: {error}"]
            tell(Notice(failures[0], warning=True))
        with suppress(OSError):
            repair_abandoned()
        return failures

    def _deliver(self, message: object) -> None:
        if isinstance(message, Readings):
            self.readings = self.readings | message.values
        if job := self.job:
            job.receive(message)
        if isinstance(message, Event):
            self.emit(message)
