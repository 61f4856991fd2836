"""Runs that wait their turn, in an order that can change until they start."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

from labctl.core.errors import InputError, LabctlError
from labctl.core.paths import user_path
from labctl.storage.atomic_files import replace_text_file

from .plan_file import (
    MOST_RUNS,
    RUNS_CODE,
    Plan,
    QueuedRun,
    queued,
    read_plan,
    risks_of,
    write_plan,
)

_CUT_OFF = {"status": "interrupted", "error": "the program ended during this run"}


class RunQueue:
    """A list of runs that wait their turn. Any thread may change it, even while it runs.

    A stored run that lifts the pull-in guard or names a scheduler must be confirmed before it
    plays.

    Parameters
    ----------
    store : Path, optional
        The file to which each change is saved, and from which the runs are read after a restart.
    on_change : callable
        It is called after each change, from the thread that made it.
    asks_for_code : bool
        A stored run whose experiment is a Python file must be confirmed too.

    Examples
    --------
    >>> queue = labctl.RunQueue()
    >>> first, second = queue.add("sweep", {"points": 21}), queue.add("ringdown")
    >>> queue.move(second.id, 0)
    >>> queue.save_plan("plan.toml")
    >>> queue.remove(first.id)
    >>> queue.retry(second.id)
    >>> queue.clear_finished()
    >>> _ = queue.add_plan("plan.toml")
    >>> [each.experiment for each in queue.runs]
    ['ringdown', 'ringdown', 'sweep']
    >>> queue.confirm(queue.runs)
    >>> queue.unconfirmed(second)
    []
    """

    def __init__(
        self,
        store: Path | None = None,
        on_change: Callable[[], None] = lambda: None,
        asks_for_code: bool = False,
    ) -> None:
        store = store and user_path(store)
        self._asks_for_code = asks_for_code
        self._confirmed: set[tuple[str, str]] = set()
        self._store, self.on_change = store, on_change
        self._lock = threading.RLock()
        self._plan = _stored(store) if store and store.exists() else Plan()
        self._seen = self._in_store()

    @property
    def runs(self) -> tuple[QueuedRun, ...]:
        """Each run has an `id`, `experiment`, `settings`, `carry`, `status`, `path` and `error`."""
        return self._plan.runs

    @property
    def stop_on_failure(self) -> bool:
        """This says whether a failed run ends the queue. You can set it."""
        return self._plan.stop_on_failure

    @stop_on_failure.setter
    def stop_on_failure(self, stop: bool) -> None:
        self._change(lambda runs: runs, stop_on_failure=stop)

    def add(
        self, experiment: str, settings: Mapping[str, Any] | None = None, carry: bool = False
    ) -> QueuedRun:
        """Add a run at the end.

        Parameters
        ----------
        experiment : str
            The name of an experiment, or the path of its Python file.
        settings : dict, optional
            The parameters and the run options. Data must be a path or a `Run`.
        carry : bool
            Also take the settings that the nearest earlier run without `carry` offers.

        Returns
        -------
        QueuedRun
            The new entry.
        """
        run = queued(experiment, settings or {}, carry, Path.cwd())
        self.confirm([run])
        self._change(lambda runs: [*runs, run])
        return run

    def add_plan(self, path: str | PathLike[str], confirm: bool = False) -> Plan:
        """Add the runs of a plan file at the end, and take over its `stop_on_failure`.

        Parameters
        ----------
        path : path
            The plan file.
        confirm : bool
            Agree to runs that lift the pull-in guard or name a scheduler.

        Returns
        -------
        Plan
            The plan, with its `runs` and its `bench`.
        """
        self.extend(plan := read_plan(path, lambda risk: confirm or not self._asks_about(risk)))
        return plan

    def extend(self, plan: Plan) -> None:
        """Add the runs of a plan whose risks the user has confirmed."""
        self.confirm(plan.runs)
        self._change(lambda runs: [*runs, *plan.runs], stop_on_failure=plan.stop_on_failure)

    def unconfirmed(self, run: QueuedRun) -> list[str]:
        """List what a stored run would do that the user has not agreed to yet.

        Parameters
        ----------
        run : QueuedRun
            One of `runs`.

        Returns
        -------
        list of str
            A phrase for each risk.
        """
        risks = filter(self._asks_about, risks_of(run.experiment, run.settings))
        return [risk for risk in risks if (run.id, risk) not in self._confirmed]

    def confirm(self, runs: Iterable[QueuedRun]) -> None:
        """Agree to the risks of some runs. This is never saved, so a file cannot confirm itself.

        Parameters
        ----------
        runs : iterable of QueuedRun
            Some of `runs`.
        """
        self._confirmed |= {(run.id, risk) for run in runs for risk in self.unconfirmed(run)}

    def save_plan(self, path: str | PathLike[str], bench: str = "") -> None:
        """Write all runs to a new plan file, whatever their status.

        Parameters
        ----------
        path : path
            The file, which is never overwritten.
        bench : str
            The bench file that the plan is to name.
        """
        write_plan(self._plan.model_copy(update={"bench": bench}), user_path(path))

    def move(self, id: str, place: int) -> None:
        """Move a run to another place.

        Parameters
        ----------
        id : str
            The `id` of a run that is not playing.
        place : int
            Its new index in `runs`.
        """

        def moved(runs: tuple[QueuedRun, ...]) -> list[QueuedRun]:
            others = [run for run in runs if run.id != id]
            others.insert(max(place, 0), self._at_rest(id))
            return others

        self._change(moved)

    def remove(self, id: str) -> None:
        """Remove a run from the queue. Its file stays.

        Parameters
        ----------
        id : str
            The `id` of a run that is not playing.
        """

        def without(runs: tuple[QueuedRun, ...]) -> list[QueuedRun]:
            gone = self._at_rest(id)
            return [run for run in runs if run is not gone]

        self._change(without)

    def clear_finished(self) -> None:
        """Remove the finished runs, except those from which another has yet to carry."""

        def rest(runs: tuple[QueuedRun, ...]) -> list[QueuedRun]:
            needed = [self.source_of(r) for r in runs if r.carry and r.status != "finished"]
            return [run for run in runs if run.status != "finished" or run in needed]

        self._change(rest)

    def source_of(self, run: QueuedRun) -> QueuedRun | None:
        """Return the nearest run before this one that does not carry."""
        before = [e for e in takewhile(lambda e: e.id != run.id, self.runs) if not e.carry]
        return before[-1] if before else None

    def retry(self, id: str, resume: bool = False) -> None:
        """Let a run wait again.

        Parameters
        ----------
        id : str
            The `id` of a run that is not playing.
        resume : bool
            Continue in its file. Otherwise it starts afresh, and without `allow_pull_in`.
        """
        with self._lock:
            run = self._at_rest(id)
            # Driving to pull-in is asked for anew each time.
            guarded = {k: v for k, v in run.settings.items() if k != "allow_pull_in"}
            afresh = {} if resume else {"path": "", "settings": guarded}
            self.update(id, status="waiting", error="", **afresh)

    def take_next(self) -> QueuedRun | None:
        """Mark the first waiting run as running, and return it."""
        with self._lock:
            if run := next((run for run in self.runs if run.status == "waiting"), None):
                self.update(run.id, status="running", error="")
            return run

    def update(self, id: str, **fields: Any) -> None:
        self._change(lambda runs: [r.model_copy(update=fields) if r.id == id else r for r in runs])

    def _asks_about(self, risk: str) -> bool:
        return self._asks_for_code or not risk.startswith(RUNS_CODE)

    def _at_rest(self, id: str) -> QueuedRun:
        run = next((run for run in self.runs if run.id == id), None)
        if run is None or run.status == "running":
            raise LabctlError("that run is playing" if run else "that run is not in the queue")
        return run

    def _change(
        self, change: Callable[[tuple[QueuedRun, ...]], Iterable[QueuedRun]], **fields: Any
    ) -> None:
        with self._lock:
            # Another window may have changed it.
            if (stored := self._in_store()) != self._seen:
                with suppress(ValueError):
                    self._plan = Plan.model_validate_json(stored)
            if len(runs := tuple(change(self.runs))) > MOST_RUNS:
                raise InputError(f"a queue holds at most {MOST_RUNS:,} runs")
            self._save(self._plan.model_copy(update={"runs": runs, **fields}))
        self.on_change()

    def _save(self, plan: Plan) -> None:
        self._plan = plan
        if self._store:
            self._store.parent.mkdir(parents=True, exist_ok=True)
            replace_text_file(self._store, plan.model_dump_json())
            self._seen = self._in_store()

    def _in_store(self) -> bytes:
        return self._store.read_bytes() if self._store and self._store.exists() else b""


def _stored(store: Path) -> Plan:
    try:
        plan = Plan.model_validate_json(store.read_bytes())
    except ValueError:
        store.replace(aside := store.with_suffix(".damaged"))
        raise InputError(f"the saved queue is damaged, and has been moved to {aside}") from None
    runs = (
        run.model_copy(update=_CUT_OFF) if run.status == "running" else run for run in plan.runs
    )
    return plan.model_copy(update={"runs": tuple(runs)})
