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
from .oscilloscope import Sampled, Scope, ScopeSettings, sampled
from .session import Listener, Session

Source = str | PathLike[str] | BenchFile | None


class Bench:
    """An open bench, which runs one experiment at a time and can drive the instruments directly.

    It stays open between runs, which saves about a second for each. Use it in a `with` block, or
    call `close`.

    Parameters
    ----------
    file : path, optional
        The bench file. The default is the simulated bench.
    listener : callable, optional
        It gets every event of `labctl.events`. It is called from labctl's threads and must return
        quickly. Without a listener, warnings go to the `labctl` logger, and so to standard error.
    connect : bool
        False leaves the instruments alone until a run needs them.

    Examples
    --------
    >>> with labctl.Bench(connect=False) as opened:
    ...     opened.job is None
    True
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
        """This counts how often the outputs were switched off, so that a loop can end then."""
        return self._session.stops

    @property
    def opened(self) -> Future[None]:
        """This future is done once the instruments are connected, or have failed to connect."""
        return (self._session.worker or self._session.started_worker()).opened

    @property
    def worker_pid(self) -> int:
        return (self._session.worker or self._session.started_worker()).process.pid

    @property
    def readings(self) -> dict[str, float]:
        """These are the newest values of the channels. Unlike `read`, this asks no instrument."""
        return dict(self._session.readings)

    @property
    def job(self) -> Job | None:
        """This is the run in progress, whoever started it, or None."""
        return self._session.job

    def validate(self, experiment: Runnable, /, **settings: Any) -> Request:
        """Check each setting, without walking the plan.

        Parameters
        ----------
        experiment : str, type or Experiment
            The name of an experiment, the path of its Python file, or its class.
        **settings
            The parameters and the run options, as numbers in SI units or as text with a unit. A
            parameter that names data also takes a `Run`, a DataFrame or an array.

        Returns
        -------
        Request
            Its `experiment` and `options` hold the values in SI units.

        Raises
        ------
        InputError
            Its `fields` name the bad settings.

        Examples
        --------
        >>> bench.validate("sweep", vac="50 mV").experiment.vac
        0.05
        """
        return prepare(experiment, settings, self.file)

    def preview(self, experiment: Runnable, /, **settings: Any) -> Preview:
        """Check a run as `start` would, and say what it takes.

        It touches no instrument, so it also works during a run. It walks the whole plan, which can
        take seconds.

        Parameters
        ----------
        experiment : str, type or Experiment
            The name of an experiment, the path of its Python file, or its class.
        **settings
            The parameters and the run options, as numbers in SI units or as text with a unit. A
            parameter that names data also takes a `Run`, a DataFrame or an array.

        Returns
        -------
        Preview
            The time, the disk space and the peak voltages.

        Examples
        --------
        >>> bench.preview("sweep", points=21, vac=0.1).peak_drive
        0.1
        """
        request = self.validate(experiment, **settings)
        return preview(request, self.file, readings=self.readings)

    def start(self, experiment: Runnable, /, **settings: Any) -> Job:
        """Start a run, and return at once.

        Parameters
        ----------
        experiment : str, type or Experiment
            The name of an experiment, the path of its Python file, or its class.
        **settings
            The parameters and the run options, as numbers in SI units or as text with a unit. A
            parameter that names data also takes a `Run`, a DataFrame or an array.

        Returns
        -------
        Job
            The run in progress.

        Examples
        --------
        >>> bench.start("sweep", points=21).wait().status
        'finished'
        """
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
        """Start to finish a run that broke off, in the same file.

        Parameters
        ----------
        path : path or Run
            The recorded run.
        experiment : str or type, optional
            The Python file or the class, if the experiment is your own and is not installed.
        **options
            `realtime` or `allow_pull_in`. A DataFrame or an array with which the run began must be
            given again.

        Returns
        -------
        Job
            The run in progress.

        Examples
        --------
        >>> job = bench.start("sweep", points=21, realtime=True)
        >>> job.started.result()
        >>> job.abort()
        >>> bench.start_resume(job.wait()).wait().status
        'finished'
        """
        return self._session.start(to_resume(path, experiment, options, self.file))

    def start_replay(self, path: RunPath, /, experiment: Kind = None, **settings: Any) -> Job:
        """Start to analyse a recorded run again, into a new file. No instrument is touched.

        Parameters
        ----------
        path : path or Run
            The recorded run.
        experiment : str or type, optional
            The Python file or the class, if the experiment is your own and is not installed.
        **settings
            New values for parameters that only the analysis uses, and `out`, `note` or `realtime`.

        Returns
        -------
        Job
            The run in progress.

        Examples
        --------
        >>> bench.start_replay(run).wait().status
        'finished'
        """
        return self._session.start(to_replay(path, experiment, settings))

    def run(self, experiment: Runnable, /, **settings: Any) -> Run:
        """Run an experiment to its end.

        Parameters
        ----------
        experiment : str, type or Experiment
            The name of an experiment, the path of its Python file, or its class.
        **settings
            The parameters and the run options, as numbers in SI units or as text with a unit. A
            parameter that names data also takes a `Run`, a DataFrame or an array.

        Returns
        -------
        Run
            The finished or aborted run.

        Examples
        --------
        >>> round(bench.run("sweep", points=41).results["f0"], -3)
        189000.0
        """
        return self.start(experiment, **settings).wait()

    def set(
        self, /, setup: str | None = None, realtime: bool = False, **values: Any
    ) -> Future[None]:
        """Bring channels to their values, within the limits, and return at once.

        The values stay, and are monitored, until the next run, `outputs_off` or `close`. `read`,
        `play`, `measure` and `wait` wait until they are reached.

        Parameters
        ----------
        setup : str, optional
            The set-up that is wired.
        realtime : bool
            Pace a simulated bench by the wall clock.
        **values
            A value for any channel, such as `bias`, `pressure`, `temperature` or `angle`.

        Returns
        -------
        Future
            Its `result()` waits until the values are reached.

        Examples
        --------
        >>> bench.set(bias="30 V").result()
        """
        return self._manual.set(values, setup, realtime)

    def read(self) -> dict[str, float]:
        """Read every channel. During a run, this gives the newest readings.

        Returns
        -------
        dict
            The value of each channel, in SI units.

        Examples
        --------
        >>> _ = bench.set(bias="30 V")
        >>> round(bench.read()["bias"])
        30
        """
        with self._session.lock:
            if self.job:
                return self.readings
            reply: Future[ChannelState] = self._session.idle_worker().request(ReadChannels())
        with self._safe_if_interrupted():
            return awaited(reply).readings

    def play(self, drive: Drive, setup: str | None = None) -> RecordedUnit:
        """Play a drive at the conditions that were `set`. No file is written.

        Parameters
        ----------
        drive : Drive
            A `tone`, a `burst`, a `Carrier` or `Levels`.
        setup : str, optional
            The set-up that is wired. The default is that of the last `set`.

        Returns
        -------
        RecordedUnit
            The response, as an analysis would get it.

        Raises
        ------
        Tripped
            Something has left its limits since the last `set`, or that `set` has failed.

        Examples
        --------
        >>> _ = bench.set(bias="30 V")
        >>> response = bench.play(labctl.tone(189_150, 0.05, 0.01))
        >>> bool(abs(response.envelope.values[-1]) > 0.01)
        True
        """
        return self._take(Play(drive), setup)

    def measure(
        self, frequency: Quantity, amplitude: Quantity, dwell: Quantity, setup: str | None = None
    ) -> complex:
        """Drive with the generator, and read the lock-in. No file is written.

        Parameters
        ----------
        frequency, amplitude : float or str
            The frequency and the peak voltage of the drive.
        dwell : float or str
            The time for which it drives before the reading.
        setup : str, optional
            The set-up that is wired. The default is that of the last `set`.

        Returns
        -------
        complex
            The reading x + iy, in volts.

        Examples
        --------
        >>> _ = bench.set(bias="30 V")
        >>> abs(bench.measure("189.15 kHz", "50 mV", "20 ms")) > 0.01
        True
        """
        step = Measure(in_si(frequency, "Hz"), in_si(amplitude, "V"), in_si(dwell, "s"))
        return complex(self._take(step, setup).envelope.values[0])

    def wait(self, seconds: Quantity, setup: str | None = None) -> None:
        """Let time pass on the bench's clock.

        Parameters
        ----------
        seconds : float or str
            The time to wait.
        setup : str, optional
            The set-up that is wired. The default is that of the last `set`.

        Examples
        --------
        >>> bench.wait("10 ms")
        """
        self._take(Wait(seconds), setup)

    def start_scope(self, **settings: Any) -> None:
        """Send about ten `ScopeFrame` events a second, until `stop_scope`, a run or Outputs off.

        Each frame's `result` has `mean`, `rms`, `peak_frequency`, `peak_amplitude` and two
        `plots()`: the trace and its spectrum. `set` works meanwhile, and a second call changes the
        settings.

        Parameters
        ----------
        **settings
            With `vac`, a tone at `frequency` plays during each frame. `duration` is the length of a
            frame, by default 20 ms. `setup` names the set-up that is wired.

        Examples
        --------
        >>> bench.start_scope(duration="10 ms")
        >>> bench.stop_scope()
        """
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
        """Stop the scope. The values from `set` stay, and a `ScopeEnded` event follows.

        Examples
        --------
        >>> bench.stop_scope()
        """
        self._session.stop_scope()

    def outputs_off(self) -> Future[None]:
        """Make every output safe at once, with or without a run. This is the emergency stop.

        Returns
        -------
        Future
            Its `result()` waits until all is safe.

        Examples
        --------
        >>> bench.outputs_off().result()
        """
        return self._session.outputs_off()

    def pulse(self) -> None:
        """Show that a view is alive. Once a view stops calling this, it counts as hung."""
        self._session.pulse = time.monotonic()

    def close(self) -> None:
        """Stop any run, make the outputs safe, and release the instruments.

        Examples
        --------
        >>> labctl.Bench(connect=False).close()
        """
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
    """Open a bench, run one experiment on it, and close the bench again.

    Ctrl-C makes the outputs safe and closes the file before `KeyboardInterrupt` reaches your code.

    Parameters
    ----------
    experiment : str, type or Experiment
        The name of an experiment, the path of its Python file, or its class.
    bench : path, optional
        The bench file. The default is the simulated bench.
    **settings
        The parameters and the run options, as numbers in SI units or as text with a unit. A
        parameter that names data also takes a `Run`, a DataFrame or an array.

    Returns
    -------
    Run
        The finished run.

    Examples
    --------
    >>> hertz = np.linspace(990, 1010, 101)
    >>> table = {"frequency": hertz, "response": 1 / (1 + 400j * (hertz / 1000 - 1))}
    >>> round(labctl.run("fit-sweep", file=table).results["q"], -1)
    200.0
    """
    with Bench(bench, connect=False) as opened:
        return opened.run(experiment, **settings)


def resume(path: RunPath, /, bench: Source = None, experiment: Kind = None, **options: Any) -> Run:
    """Finish a run that broke off, in the same file.

    Parameters
    ----------
    path : path or Run
        The recorded run.
    bench : path, optional
        The bench file. The default is the one on which the run began.
    experiment : str or type, optional
        The Python file or the class, if the experiment is your own and is not installed.
    **options
        `realtime` or `allow_pull_in`. A DataFrame or an array with which the run began must be
        given again.

    Returns
    -------
    Run
        The finished run.

    Examples
    --------
    >>> job = bench.start("sweep", points=21, realtime=True)
    >>> job.started.result()
    >>> job.abort()
    >>> labctl.resume(job.wait()).status
    'finished'
    """
    with Bench(bench or bench_of(path), connect=False) as opened:
        return opened.start_resume(path, experiment, **options).wait()


def replay(path: RunPath, /, experiment: Kind = None, **settings: Any) -> Run:
    """Analyse a recorded run again, into a new file. No instrument is touched.

    Parameters
    ----------
    path : path or Run
        The recorded run.
    experiment : str or type, optional
        The Python file or the class, if the experiment is your own and is not installed.
    **settings
        New values for parameters that only the analysis uses, and `out`, `note` or `realtime`.

    Returns
    -------
    Run
        The new run.

    Examples
    --------
    >>> labctl.replay(run, note="again").replay_of == str(run.path)
    True
    """
    with Bench(connect=False) as opened:
        return opened.start_replay(path, experiment, **settings).wait()
