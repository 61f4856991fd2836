"""An open bench, as the window, the command line and scripts all hold it."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from os import PathLike
from typing import Any, Self

from labctl.bench import BenchFile, read_bench_file
from labctl.bench.rescue import rescue
from labctl.core.drives import Drive
from labctl.core.errors import InstrumentError, LabctlError
from labctl.core.events import Event, Instruction, Notice, Readings
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, Measure, Play, Wait
from labctl.core.units import Quantity, in_si
from labctl.storage import Run, repair_abandoned

from .direct import Direct, awaited
from .field_limits import check_limits, only_field_for
from .job import Job
from .link import Link, WorkerLost
from .messages import OutputsOff, Read
from .preview import Preview, preview
from .recall import Kind, RunPath, bench_of, to_replay, to_resume
from .request import Request, Runnable, prepare
from .scope import Sampled, Scope, ScopeSettings, sampled

Listener = Callable[[Event], None]
Source = str | PathLike[str] | BenchFile | None
_LOG = logging.getLogger("labctl")
_LONGEST_PULSE = 1.0


class Bench:
    """Opens a bench file, by default the simulated bench, and runs one experiment at a time.

    `listener` gets every event. It is called from labctl's threads and must return quickly.
    Without one, warnings and instructions go to the `labctl` logger, and so to standard error.
    With `connect=False`, the instruments are left alone until a run needs them.
    """

    def __init__(
        self, file: Source = None, listener: Listener | None = None, connect: bool = True
    ) -> None:
        self.file = file if isinstance(file, BenchFile) else read_bench_file(file)
        self._listener = listener
        self._lock = threading.RLock()
        self._job: Job | None = None
        self._link: Link | None = None
        self._closed = False
        self._pulse: float | None = None
        self._direct = Direct(self.file, self._lock, self._free_link)
        self._scope: Scope | None = None
        self._readings: dict[str, float] = {}
        self.stops = 0
        """How often the outputs were switched off. What repeats by itself must end at that."""
        atexit.register(self.close)
        if connect:
            self._live_link()

    @property
    def opened(self) -> Future[None]:
        """Done once the instruments are connected, or have failed to."""
        return (self._link or self._live_link()).opened

    @property
    def worker_pid(self) -> int:
        return (self._link or self._live_link()).process.pid

    @property
    def job(self) -> Job | None:
        """The run in progress, whoever started it."""
        job = self._job
        return job if job and job.ended is None else None

    def validate(self, experiment: Runnable, /, **settings: Any) -> Request:
        """Check each setting, without walking the plan. Raises InputError, naming the bad ones."""
        return prepare(experiment, settings, self.file)

    def preview(self, experiment: Runnable, /, **settings: Any) -> Preview:
        """Check a run as `start` would, and say what it takes. No instrument is touched."""
        return preview(self.validate(experiment, **settings), self.file)

    def start(self, experiment: Runnable, /, **settings: Any) -> Job:
        """Start a run and return at once. `settings` are parameters and run options."""
        request = self.validate(experiment, **settings)
        # A run begins by ending what was set by hand, and the device would cool under it.
        held = self._link.held(request.setup).temperature if self._link and request.plays else None
        name = only_field_for("temperature", type(request.experiment))
        if held and name and getattr(request.experiment, name) is None:
            request = self.validate(experiment, **settings | {name: held})
        return self._start(request)

    def start_resume(self, path: RunPath, /, experiment: Kind = None, **options: Any) -> Job:
        """Go on with a run that did not finish, in the same file."""
        return self._start(to_resume(path, experiment, options, self.file))

    def start_replay(self, path: RunPath, /, experiment: Kind = None, **settings: Any) -> Job:
        """Analyse a recorded run again, into a new file. No instrument is touched."""
        return self._start(to_replay(path, experiment, settings))

    def run(self, experiment: Runnable, /, **settings: Any) -> Run:
        """Run an experiment to its end."""
        return self.start(experiment, **settings).wait()

    def set(self, **conditions: Any) -> Future[None]:
        """Bring bias, pressure, temperature or angle to a value by hand, within the limits.

        They stay, under watch, until the next run, `outputs_off` or `close`.
        """
        return self._direct.set(conditions)

    def read(self) -> dict[str, float]:
        """Bias, pressure, temperature and angle, after any `set`. In a run, the newest readings."""
        with self._lock:
            if self.job:
                return dict(self._readings)
            reply: Future[dict[str, float]] = self._free_link().request(Read())
        with self._safe_if_interrupted():
            return awaited(reply)

    def play(self, drive: Drive, setup: str | None = None) -> RecordedUnit:
        """Play a drive at the conditions that were `set`, and return the response."""
        return self._take(Play(drive), setup)

    def measure(
        self, frequency: Quantity, amplitude: Quantity, dwell: Quantity, setup: str | None = None
    ) -> complex:
        """Drive with the generator for `dwell` seconds, and return the lock-in's reading."""
        step = Measure(in_si(frequency, "Hz"), in_si(amplitude, "V"), in_si(dwell, "s"))
        return complex(self._take(step, setup).envelope.values[0])

    def wait(self, seconds: Quantity, setup: str | None = None) -> None:
        """Let time pass on the bench's clock."""
        self._take(Wait(in_si(seconds, "s")), setup)

    def start_scope(self, **settings: Any) -> None:
        """Send ScopeFrame events until `stop_scope`, a run or Outputs off. See ScopeSettings."""
        chosen = ScopeSettings.parse(settings)
        name = self._direct.choose_setup(chosen.setup)
        check_limits(chosen, setup := self.file.setups[name])
        step = chosen.step(setup)

        def frame(cancelled: Callable[[], bool]) -> Sampled:
            unit = self._direct.take(step, name, cancelled, for_scope=True)
            return sampled(unit, chosen.duration, setup.sample_rate)

        with self._lock:
            self._check_free()
            if self._scope:
                self._scope.stop(replaced=True)
            self._scope = Scope(frame, self._emit)

    def stop_scope(self) -> None:
        """What was set by hand stays."""
        with self._lock:
            if self._scope:
                self._scope.stop()
            self._scope = None

    def outputs_off(self) -> Future[None]:
        """The emergency stop, with or without a run. The future is done when all is safe."""
        with self._lock:
            self.stops += 1
            self.stop_scope()
            if self._job:
                self._job.abort()
            asked = self._link.request(OutputsOff()) if self._link else None

        def see_to_it() -> None:
            if asked and not isinstance(asked.exception(), WorkerLost):
                asked.result()
            elif failures := rescue(self.file, self._deliver):
                raise InstrumentError("; ".join(failures))

        thread = ThreadPoolExecutor(1, "outputs off")
        try:
            return thread.submit(see_to_it)
        finally:
            thread.shutdown(wait=False)

    def pulse(self) -> None:
        """For a view to call from its event loop. Once the calls stop, it counts as hung."""
        self._pulse = time.monotonic()

    def close(self) -> None:
        """Stop any run, and let go of the instruments."""
        atexit.unregister(self.close)
        with self._lock:
            self._closed, self._pulse = True, None
            self.stops += 1
            self.stop_scope()
        try:
            if self._job:
                self._job.abort("interrupted")
                self._job.join()
        finally:
            if self._link:
                self._link.hang_up()
        if self._link:
            self._link.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, request: Request) -> Job:
        with self._lock:
            self._check_free()
            self.stop_scope()
            link = self._live_link() if request.plays else None
            self._job = Job(request, self.file, link, self._emit)
            self._job.start()
            return self._job

    def _take(self, action: Action, setup: str | None) -> RecordedUnit:
        stops = self.stops
        with self._safe_if_interrupted():
            return self._direct.take(action, setup, lambda: self.stops != stops)

    @contextmanager
    def _safe_if_interrupted(self) -> Iterator[None]:
        """A notebook keeps its bench open after Ctrl-C, and the drive would play on."""
        try:
            yield
        except KeyboardInterrupt:
            self.outputs_off().result()
            raise

    def _free_link(self) -> Link:
        self._check_free()
        return self._live_link()

    def _check_free(self) -> None:
        if self._closed:
            raise LabctlError("the bench is closed")
        if self.job:
            raise LabctlError("the bench is busy with another run")

    def _live_link(self) -> Link:
        with self._lock:
            link = self._link
            if link is None or link.lost or (link.opened.done() and link.opened.exception()):
                link = self._link = Link(
                    self.file, self._deliver, self._after_death, self._is_responsive
                )
            return link

    def _is_responsive(self) -> bool:
        pulse = self._pulse
        return pulse is None or time.monotonic() - pulse < _LONGEST_PULSE

    def _after_death(self, setup: str) -> list[str]:
        """The listener hears of it only afterwards, since it might block."""
        told: list[Event] = [Notice("The worker process was lost.", warning=True)]
        try:
            failures = rescue(self.file, told.append, setup)
        except LabctlError as error:
            failures = [f"OUTPUTS MAY STILL BE ON: {error}"]
            told.append(Notice(failures[0], warning=True))
        for event in told:
            self._deliver(event)
        with suppress(OSError):
            repair_abandoned()
        return failures

    def _deliver(self, message: object) -> None:
        if isinstance(message, Readings):
            self._readings = self._readings | message.values
        if job := self.job:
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


def run(experiment: Runnable, /, bench: Source = None, **settings: Any) -> Run:
    """Open a bench, run one experiment on it, and close it again."""
    with Bench(bench, connect=False) as opened:
        return opened.run(experiment, **settings)


def resume(path: RunPath, /, bench: Source = None, experiment: Kind = None, **options: Any) -> Run:
    """Go on with a run that did not finish. By default, on the bench file that it began on."""
    with Bench(bench or bench_of(path), connect=False) as opened:
        return opened.start_resume(path, experiment, **options).wait()


def replay(path: RunPath, /, experiment: Kind = None, **settings: Any) -> Run:
    """Analyse a recorded run again. `settings` may change what only the analysis uses."""
    with Bench(connect=False) as opened:
        return opened.start_replay(path, experiment, **settings).wait()
