"""A run that has been recorded, as the start of a resumed one or the whole of a replay."""

import math
from collections.abc import Callable, Iterator
from itertools import islice, takewhile

import numpy as np

from labctl.bench import Setup, Task
from labctl.bench.channels.channel import channels_of
from labctl.core.errors import InputError
from labctl.core.events import Block, Event
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, Ask, Excitation, LoadPart, Set, Wait
from labctl.engine.ipc.messages import Resume
from labctl.engine.plan.stage import Stage
from labctl.engine.plan.validation import PlanSummary
from labctl.storage import Run
from labctl.storage.recorded_units import recorded_units, whole_units, without_broken_unit

_WHY = "its code has changed, or a setting on which its stages depend"


class RecordedRun:
    def __init__(self, run: Run, setup: Setup | None) -> None:
        self.run, self._as_found = without_broken_unit(run), run.streams
        self.whole = whole_units(run)
        self._plays, self._units = self.run.read("plays"), recorded_units(self.run)
        self._stages = {entry["number"]: entry for entry in run.journal("stage")}
        self.answers: Iterator[str] = (entry["text"] for entry in run.journal("told"))
        self._read = self._skipped = 0
        self._restorer, self._restored = Restorer(list(channels_of(setup)) if setup else []), False

    def warnings(self) -> list[str]:
        return [entry["text"] for entry in self.run.journal("warning", "instruction")]

    def check(self, stage: Stage, summary: PlanSummary) -> None:
        """Raise unless the stage has the steps that it had in the recorded run."""
        self._check_drives(stage)
        then, name = self._stages.get(stage.number, {}), self.run.experiment
        if (
            summary.fingerprint
            and then.get("fingerprint", summary.fingerprint) != summary.fingerprint
        ):
            raise InputError(
                f"{name} now sets its channels to other values than when {self.run.path.name} began"
            )
        if then.get("steps", summary.digest) != summary.digest:
            raise InputError(
                f"{name} now plans other steps than when {self.run.path.name} began: {_WHY}"
            )

    def _check_drives(self, stage: Stage) -> None:
        planned = np.array(
            [
                (task.unit, step.drive_time, step.frequency_of_drive, step.peak)
                for tasks in takewhile(
                    lambda tasks: (tasks[-1].unit or 0) < self.whole, stage.tasks()
                )
                for task in tasks
                if isinstance(step := task.action, Excitation)
            ]
        ).reshape(-1, 4)
        plays = self._plays
        start = np.searchsorted(plays["unit"], stage.first_unit)
        played = np.column_stack([plays[k] for k in ("unit", "duration", "frequency", "peak")])
        played = played[start : None if stage.is_last else start + len(planned)]
        if planned.shape != played.shape or not np.allclose(planned, played, 1e-6, 0):
            raise InputError(
                f"{self.run.experiment} now plans other drives than {self.run.path.name} recorded: "
                f"{_WHY}"
            )

    def units_before(self, end: int, emit: Callable[[Event], None]) -> Iterator[RecordedUnit]:
        """Yield the units that have not been read yet, each after its blocks."""
        for unit in islice(self._units, max(0, min(end, self.whole) - self._read)):
            self._read += 1
            for stream, columns in unit.streams.items():
                emit(Block(stream, columns))
            yield unit

    def remainder(self, stage: Stage, end: int) -> Iterator[list[Task]]:
        """Yield what is left of a stage, with the steps that restore the bench before the first."""
        for tasks in () if stage.is_last and end <= self.whole else stage.tasks():
            if self._skipped < self.whole:
                for task in tasks:
                    self._restorer.note(task)
                self._skipped += tasks[-1].closes
                continue
            yield from self._restorer.steps(tasks[0].action) if not self._restored else ()
            self._restored = True
            yield tasks

    def resume(self) -> Resume:
        """The broken unit is played again, in place of its rows."""
        run = self.run
        rows = {name: stream.rows for name, stream in run.streams.items()}
        dropped = {name: self._as_found[name].rows - kept for name, kept in rows.items()}
        return Resume(
            path=run.path,
            rows=rows,
            unit=self.whole,
            time=max((entry["time"] for entry in run.journal()), default=0.0),
            sample=run.streams["raw"].rows if "raw" in run.streams else self._next_sample(),
            note={"unit": self.whole, "after": run.status, "error": run.error, "dropped": dropped},
        )

    def _next_sample(self) -> int:
        plays, rate = self._plays, self.run.setup_values.get("sample_rate", 0)
        ends = (plays["first_sample"] + plays["duration"] * rate)[plays["first_sample"] >= 0]
        return math.ceil(float(ends.max(initial=0)))


class Restorer:
    """Finds the steps that bring a bench back to where a run broke off.

    It is shown the steps that were done. `order` lists the channels as one `Set` would set them.
    """

    def __init__(self, order: list[str]) -> None:
        self._order = order
        self._kept: dict[str, list[Action]] = {}
        self._history: list[Action] = []
        self._newest = ""
        self._has_played = False

    def note(self, task: Task) -> None:
        action = task.action
        if not action.continues:
            self._history.clear()
        match action:
            case Set():
                for name in sorted(action.targets, key=self._order.index):
                    self._keep(name, Set(**{name: action.targets[name]}))
            case LoadPart():
                self._keep("part", action)
            case Ask(message) if not self._has_played and task.unit is None:
                self._keep(f"ask {message}", action)
            case Wait() if self._newest:
                # A soak belongs to the change before it.
                self._kept[self._newest].append(action)
            case Excitation():
                self._history.append(action)
                self._newest, self._has_played = "", True

    def steps(self, following: Action) -> list[list[Task]]:
        kept = (
            v for k, v in self._kept.items() if k != "part" or not isinstance(following, LoadPart)
        )
        steps = [[Task(action)] for actions in kept for action in actions]
        if following.continues:
            steps.append([Task(action, opens=False) for action in self._history])
        return steps

    def _keep(self, key: str, action: Action) -> None:
        self._kept.pop(key, None)
        self._kept[key], self._newest = [action], key
