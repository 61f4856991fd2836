"""An open bench, as the window, the command line and scripts all hold it."""

import atexit
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from os import PathLike
from typing import Any, Self

from labctl.bench import read_bench_file
from labctl.core.errors import LabctlError
from labctl.core.events import Event, Instruction, Notice
from labctl.storage import Run

from .job import Job
from .link import Link, WorkerLost
from .messages import OutputsOff
from .request import Request, Runnable, prepare

Listener = Callable[[Event], None]
_LOG = logging.getLogger("labctl")


class Bench:
    """Opens a bench file, by default the simulated bench, and runs one experiment at a time.

    `listener` gets every event. It is called from labctl's threads and must return quickly.
    Without one, warnings and instructions go to the `labctl` logger, and so to standard error.
    """

    def __init__(
        self, file: str | PathLike[str] | None = None, listener: Listener | None = None
    ) -> None:
        self.file = read_bench_file(file)
        self._listener = listener
        self._lock = threading.RLock()
        self._job: Job | None = None
        self._closed = False
        self._link = Link(self.file, self._deliver)
        atexit.register(self.close)

    @property
    def opened(self) -> Future[None]:
        """Done once the instruments are connected, or have failed to."""
        return self._link.opened

    @property
    def worker_pid(self) -> int:
        return self._link.process.pid

    def validate(self, experiment: Runnable, /, **settings: Any) -> Request:
        """Check each setting, without walking the plan. Raises InputError, naming the bad ones."""
        return prepare(experiment, settings, self.file)

    def start(self, experiment: Runnable, /, **settings: Any) -> Job:
        """Start a run and return at once. `settings` are parameters and run options."""
        request = self.validate(experiment, **settings)
        with self._lock:
            if self._closed:
                raise LabctlError("the bench is closed")
            if self._job and self._job.ended is None:
                raise LabctlError("the bench is busy with another run")
            self._job = Job(request, self.file, self._live_link(), self._emit)
            self._job.start()
            return self._job

    def run(self, experiment: Runnable, /, **settings: Any) -> Run:
        """Run an experiment to its end."""
        return self.start(experiment, **settings).wait()

    def outputs_off(self) -> Future[None]:
        """The emergency stop, with or without a run. The future is done when all is safe."""
        with self._lock:
            if self._job:
                self._job.abort()
            return self._live_link().request(OutputsOff())

    def close(self) -> None:
        """Stop any run, and let go of the instruments."""
        atexit.unregister(self.close)
        if self._job:
            self._job.abort("interrupted")
            self._job.join()
        with self._lock:
            self._closed = True
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _live_link(self) -> Link:
        if self._link.lost and not self._closed:
            self._link = Link(self.file, self._deliver)
        return self._link

    def _deliver(self, message: object) -> None:
        job = self._job
        if isinstance(message, WorkerLost) and job and job.playing:
            # Nobody else can reach the instruments, which may have been left on.
            self._emit(Notice("The worker process died. Making the outputs safe.", warning=True))
            job.rescue = self.outputs_off()
        if job:
            job.receive(message)
        if isinstance(message, Event):
            self._emit(message)

    def _emit(self, event: Event) -> None:
        try:
            if self._listener is not None:
                self._listener(event)
            elif isinstance(event, Instruction) or (isinstance(event, Notice) and event.warning):
                _LOG.warning(event.text)
        except Exception:
            _LOG.exception("A listener failed; the run goes on.")


def run(experiment: Runnable, /, bench: str | PathLike[str] | None = None, **settings: Any) -> Run:
    """Open a bench, run one experiment on it, and close it again."""
    with Bench(bench) as opened:
        return opened.run(experiment, **settings)
