"""Works through a queue on a bench."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from labctl.core.errors import InputError, LabctlError, Stopped, explain
from labctl.engine.bench import Bench, Source
from labctl.engine.plan.preview import Preview, preview
from labctl.engine.run.job import Job
from labctl.storage import load

from .chaining import carry
from .plan_file import QueuedRun, Unconfirmed
from .run_queue import RunQueue


class QueueRunner:
    """One pass through a queue. Stopping its run, or Outputs off, ends the pass.

    Parameters
    ----------
    queue : RunQueue
        The runs.
    bench : Bench
        The bench that runs them.

    Attributes
    ----------
    running : bool
        Whether the pass that `start` began is still going.
    error : str
        Why that pass could not begin or go on, other than that a run failed.

    Examples
    --------
    >>> queue = labctl.RunQueue()
    >>> entry = queue.add("sweep", {"points": 21, "vac": 0.1})
    >>> runner = labctl.QueueRunner(queue, bench)
    >>> runner.check()[entry.id].peak_drive
    0.1
    >>> runner.run()
    >>> queue.runs[0].status
    'finished'
    """

    def __init__(self, queue: RunQueue, bench: Bench) -> None:
        self._queue, self._bench = queue, bench
        self._stops, self._stopping = bench.stops, False
        self.running = False
        self.error = ""
        """Why `start` could not begin or go on, other than that a run failed."""

    def check(self) -> dict[str, Preview | None]:
        """Preview each waiting run.

        Returns
        -------
        dict
            A `Preview` for the `id` of each run, or None if the run needs an earlier one or is not
            confirmed.

        Raises
        ------
        InputError
            One of the runs is invalid.
        """
        previews: dict[str, Preview | None] = {}
        to_come: set[str] = set()
        for number, run in enumerate(self._queue.runs, 1):
            if run.status == "waiting":
                try:
                    is_later = run.path or self._queue.unconfirmed(run)
                    previews[run.id] = None if is_later else self._checked(run, to_come)
                except InputError as error:
                    self._queue.update(run.id, error=str(error))
                    raise type(error)(f"run {number}, {run.experiment}: {error}") from None
        return previews

    def run(self, follow: Callable[[Job], object] = Job.wait) -> None:
        """Check all the runs, and then run each.

        Parameters
        ----------
        follow : callable
            It gets each `Job`, and returns when that job is over.
        """
        if self._bench.job:
            raise LabctlError("the bench is busy with another run")
        self._require_confirmed(run for run in self._queue.runs if run.status == "waiting")
        self.check()
        while not self._is_stopped() and (run := self._queue.take_next()):
            failed = self._play(run, follow)
            self._stopping |= failed and self._queue.stop_on_failure

    def start(self) -> None:
        """Do the same as `run` on a thread, and return at once. Answer prompts through `bench.job`.

        Examples
        --------
        >>> runner = labctl.QueueRunner(labctl.RunQueue(), bench)
        >>> runner.start()
        >>> runner.stop()
        """
        self.running = True
        threading.Thread(target=self._run_unattended, name="queue", daemon=True).start()

    def stop(self) -> None:
        """End the pass after the run in progress.

        Examples
        --------
        >>> labctl.QueueRunner(labctl.RunQueue(), bench).stop()
        """
        self._stopping = True

    def _run_unattended(self) -> None:
        try:
            with suppress(Stopped):
                self.run(Job.join)
        except Exception as error:
            self.error = explain(error)
        self.running = False
        self._queue.on_change()

    def _is_stopped(self) -> bool:
        return self._stopping or self._bench.stops != self._stops

    def _check_cancelled(self) -> None:
        if self._is_stopped():
            raise Stopped("the queue was stopped")

    def _require_confirmed(self, runs: Iterable[QueuedRun]) -> None:
        if risks := [risk for run in runs for risk in self._queue.unconfirmed(run)]:
            raise Unconfirmed(risks)

    def _checked(self, run: QueuedRun, to_come: set[str]) -> Preview | None:
        """`to_come` holds the files that earlier runs will write, and gains this one's."""
        if run.carry and self._queue.source_of(run) is None:
            raise InputError("it carries, but no run comes before it")
        awaited = {k for k, v in run.settings.items() if isinstance(v, str) and _key(v) in to_come}
        if isinstance(out := run.settings.get("out"), str) and not Path(out).is_dir():
            if _key(out) in to_come or Path(out).exists():
                raise InputError(f"{out} is taken, and is never overwritten")
            to_come.add(_key(out))
        settings = {name: value for name, value in run.settings.items() if name not in awaited}
        try:
            request = self._bench.validate(run.experiment, **settings)
        except InputError as error:
            if (run.carry or awaited) and set(error.fields.values()) == {"is required"}:
                return None
            raise
        return (
            None
            if run.carry or awaited
            else preview(request, self._bench.file, self._check_cancelled)
        )

    def _play(self, run: QueuedRun, follow: Callable[[Job], object]) -> bool:
        """Run one entry, and return whether it failed."""
        try:
            job = self._start(run)
        except Exception as error:
            self._queue.update(run.id, status="failed", error=explain(error))
            return True
        if self._bench.stops != self._stops:
            job.abort()
        job.started.add_done_callback(lambda _: self._queue.update(run.id, path=str(job.path)))
        cause: BaseException | None = None
        try:
            follow(job)
        except Exception as error:
            cause = None if isinstance(error, Stopped) else error
        finally:
            if ended := job.ended:
                cause = ended.error or cause
                # The file may have been renamed during the run.
                place = {"path": str(ended.path)} if ended.path else {}
                told = explain(cause) if cause else ""
                self._queue.update(run.id, status=ended.status, error=told, **place)
        self._stopping |= not (cause or (ended and ended.status == "finished"))
        return cause is not None

    def _start(self, run: QueuedRun) -> Job:
        # Another program may have added it to the store since the queue began.
        self._require_confirmed([run])
        if run.path:
            kept = {k: v for k, v in run.settings.items() if k in ("realtime", "allow_pull_in")}
            return self._bench.start_resume(run.path, run.experiment, **kept)
        return self._bench.start(run.experiment, **self._carried(run) | run.settings)

    def _carried(self, run: QueuedRun) -> dict[str, Any]:
        if not run.carry:
            return {}
        if (source := self._queue.source_of(run)) is None or source.status != "finished":
            raise InputError("the run from which it carries has not finished")
        is_real = not self._bench.file.simulated
        if not (settings := carry(load(source.path), run.experiment, real_bench=is_real)):
            raise InputError(f"{source.experiment} found nothing that it could use")
        return settings


def _key(path: str) -> str:
    """Gives one key for every spelling of a file. Text that is no absolute path is its own key."""
    is_path = Path(path).is_absolute() and "\0" not in path
    return os.path.normcase(os.path.realpath(path)) if is_path else path


def run_plan(
    path: str | PathLike[str], bench: Source = None, confirm: bool = False
) -> tuple[QueuedRun, ...]:
    """Check all the runs of a plan file, and then run each.

    Parameters
    ----------
    path : path
        The plan file.
    bench : path, optional
        The bench file. The default is the one that the plan names.
    confirm : bool
        Agree to runs that lift the pull-in guard or name a scheduler.

    Returns
    -------
    tuple of QueuedRun
        Each has its `status`, `path` and `error`.

    Examples
    --------
    >>> queue = labctl.RunQueue()
    >>> _ = queue.add("fit-sweep", {"file": run})
    >>> queue.save_plan("night.toml")
    >>> [each.status for each in labctl.run_plan("night.toml")]
    ['finished']
    """
    plan = (queue := RunQueue()).add_plan(path, confirm)
    with Bench(bench or plan.bench or None, connect=False) as opened:
        QueueRunner(queue, opened).run()
    return queue.runs
