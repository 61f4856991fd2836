"""An open bench, as the window, the command line and scripts all hold it."""

import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from os import PathLike
from typing import Any, Self

from labctl.bench import BenchFile, read_bench_file
from labctl.bench.safety.limits import check_fields
from labctl.core.drives import Drive
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, Measure, Play, Wait
from labctl.core.units import Quantity, in_si
from labctl.engine.plan.preview import Preview, preview
from labctl.engine.resume.requests import Kind, RunPath, bench_of, to_replay, to_resume
from labctl.engine.run.job import Job
from labctl.engine.run.request import Request, Runnable, prepare
from labctl.storage import Run

from .ipc.messages import ChannelState, ReadChannels
from .ipc.worker_client import awaited
from .manual_control import ManualControl
from .scope import Sampled, Scope, ScopeSettings, sampled
from .session import Listener, Session

Source = str | PathLike[str] | BenchFile | None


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
        self._session = session = Session(self.file, listener)
        self.channels = self.file.channels_until_wired()
        self._manual = ManualControl(session)
        # A notebook cell that runs again drops its old Bench, whose outputs may be on.
        weakref.finalize(self, session.close_when_idle).atexit = False
        if connect:
            session.started_worker()

    @property
    def stops(self) -> int:
        """How often the outputs were switched off. What repeats by itself must end at that."""
        return self._session.stops

    @property
    def opened(self) -> Future[None]:
        """Done once the instruments are connected, or have failed to."""
        return (self._session.worker or self._session.started_worker()).opened

    @property
    def worker_pid(self) -> int:
        return (self._session.worker or self._session.started_worker()).process.pid

    @property
    def readings(self) -> dict[str, float]:
        """The newest reading of each condition. Unlike `read`, this asks no instrument."""
        return dict(self._session.readings)

    @property
    def job(self) -> Job | None:
        """The run in progress, whoever started it."""
        return self._session.job

    def validate(self, experiment: Runnable, /, **settings: Any) -> Request:
        """Check each setting, without walking the plan. Raises InputError, naming the bad ones."""
        return prepare(experiment, settings, self.file)

    def preview(self, experiment: Runnable, /, **settings: Any) -> Preview:
        """Check a run as `start` would, and say what it takes. No instrument is touched."""
        request = self.validate(experiment, **settings)
        return preview(request, self.file, readings=self.readings)

    def start(self, experiment: Runnable, /, **settings: Any) -> Job:
        """Start a run and return at once. `settings` are parameters and run options."""
        request = self.validate(experiment, **settings)
        # A run begins by ending what was set by hand, and a heated device would cool under it.
        worker, parameters = self._session.worker, request.experiment
        for channel, value in (
            worker.held(request.setup).items() if worker and request.plays else ()
        ):
            name = parameters.field_for(channel)
            if name and getattr(parameters, name) is None and self.channels[channel].drifts_back:
                request = self.validate(experiment, **(settings := settings | {name: value}))
        return self._session.start(request)

    def start_resume(self, path: RunPath, /, experiment: Kind = None, **options: Any) -> Job:
        """Go on with a run that did not finish, in the same file."""
        return self._session.start(to_resume(path, experiment, options, self.file))

    def start_replay(self, path: RunPath, /, experiment: Kind = None, **settings: Any) -> Job:
        """Analyse a recorded run again, into a new file. No instrument is touched."""
        return self._session.start(to_replay(path, experiment, settings))

    def run(self, experiment: Runnable, /, **settings: Any) -> Run:
        """Run an experiment to its end."""
        return self.start(experiment, **settings).wait()

    def set(
        self, /, setup: str | None = None, realtime: bool = False, **values: Any
    ) -> Future[None]:
        """Bring bias, pressure, temperature or angle to a value by hand, within the limits.

        They stay, under watch, until the next run, `outputs_off` or `close`.
        """
        return self._manual.set(values, setup, realtime)

    def read(self) -> dict[str, float]:
        """Bias, pressure, temperature and angle, after any `set`. In a run, the newest readings."""
        with self._session.lock:
            if self.job:
                return self.readings
            reply: Future[ChannelState] = self._session.idle_worker().request(ReadChannels())
        with self._safe_if_interrupted():
            return awaited(reply).readings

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
        self._take(Wait(seconds), setup)

    def start_scope(self, **settings: Any) -> None:
        """Send ScopeFrame events until `stop_scope`, a run or Outputs off. See ScopeSettings."""
        chosen = ScopeSettings.parse(settings)
        name = self._manual.choose_setup(chosen.setup)
        check_fields(chosen, setup := self.file.setups[name])
        step, manual = chosen.step(setup), self._manual

        def frame(cancelled: Callable[[], bool]) -> Sampled:
            unit = manual.take(step, name, cancelled)
            return sampled(unit, chosen.duration, setup.sample_rate)

        with self._session.lock:
            self._session.check_free()
            if self._session.scope:
                self._session.scope.stop(replaced=True)
            self._session.scope = Scope(frame, self._session.emit)

    def stop_scope(self) -> None:
        """What was set by hand stays."""
        self._session.stop_scope()

    def outputs_off(self) -> Future[None]:
        """The emergency stop, with or without a run. The future is done when all is safe."""
        return self._session.outputs_off()

    def pulse(self) -> None:
        """For a view to call from its event loop. Once the calls stop, it counts as hung."""
        self._session.pulse = time.monotonic()

    def close(self) -> None:
        """Stop any run, and let go of the instruments."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _take(self, action: Action, setup: str | None) -> RecordedUnit:
        stops = self.stops
        with self._safe_if_interrupted():
            return self._manual.take(action, setup, lambda: self.stops != stops)

    @contextmanager
    def _safe_if_interrupted(self) -> Iterator[None]:
        """A notebook keeps its bench open after Ctrl-C, and the drive would play on."""
        try:
            yield
        except KeyboardInterrupt:
            self.outputs_off().result()
            raise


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
