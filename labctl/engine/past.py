"""A run that has been recorded, as the start of a resumed one or the whole of a replay."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from labctl.core.drives import Carrier
from labctl.core.errors import InputError, Stopped
from labctl.core.events import Block, Event
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Action, LoadPart, Measure, Play, Set
from labctl.storage import Run
from labctl.storage.units import recorded_units, whole_units, without_broken_unit

from .experiment import Experiment
from .messages import Resume
from .tasks import Task, walk


class Past:
    def __init__(self, run: Run) -> None:
        self.run, self._as_found = without_broken_unit(run), run.streams
        self.whole = whole_units(run)
        self.bench_time = 0.0
        """Of the units read so far."""

    def warnings(self) -> list[str]:
        return [entry["text"] for entry in self.run.journal("warning", "instruction")]

    def check(self, experiment: Experiment) -> None:
        """Raise unless the experiment's plan begins with what was played."""
        planned = (
            (task.unit, task.drive_time, *_frequency_and_peak(task.action))
            for tasks in walk(experiment)
            for task in tasks
            if isinstance(task.action, Play | Measure)
        )
        for plays in self.run.chunks("plays", 100_000):
            played = np.column_stack([plays[k] for k in ("unit", "duration", "frequency", "peak")])
            expected = np.array(list(islice(planned, len(played))), float).reshape(-1, 4)
            if expected.shape != played.shape or not np.allclose(expected, played, 1e-9, 0):
                raise InputError(
                    f"{experiment.command_name()} now plans other drives than {self.run.path.name} "
                    "recorded, so its code has changed"
                )

    def units(
        self, emit: Callable[[Event], None], pace: threading.Event | None = None
    ) -> Iterator[RecordedUnit]:
        """Each with its blocks. With `pace` each takes as long as it did, unless that is set."""
        due = time.perf_counter()
        for unit in recorded_units(self.run):
            due = max(due, time.perf_counter() - 1) + unit.duration
            if pace and pace.wait(max(0.0, due - time.perf_counter())):
                raise Stopped
            for stream, columns in unit.streams.items():
                emit(Block(stream, columns))
            self.bench_time += unit.duration
            yield unit

    def remainder(self, experiment: Experiment, units: int) -> Iterator[list[Task]]:
        """The steps that bring the bench back to where it broke off, and then the rest."""
        if self.whole == units:
            return
        steps = walk(experiment)
        conditions: dict[str, float] = {}
        part: list[Action] = []
        history: list[Action] = []
        for tasks in steps if self.whole else ():
            for action in (task.action for task in tasks):
                if not getattr(action, "continues", False):
                    history.clear()
                match action:
                    case Set():
                        conditions |= action.targets()
                    case LoadPart():
                        part = [action]
                    case Play() | Measure():
                        history.append(action)
            if tasks[-1].unit == self.whole - 1:
                break
        following = next(steps)
        first = following[0].action
        restore = [Set(**conditions), *(() if isinstance(first, LoadPart) else part)]
        yield [Task(action) for action in restore]
        if getattr(first, "continues", False):
            yield [Task(action, opens=False) for action in history]
        yield following
        yield from steps

    def resume(self) -> Resume:
        """The broken unit is played again, and the analysis writes its tables again."""
        run = self.run
        rows = {name: stream.rows for name, stream in run.streams.items()}
        dropped = {name: self._as_found[name].rows - kept for name, kept in rows.items()}
        return Resume(
            path=run.path,
            rows=rows | dict.fromkeys(run.tables, 0),
            unit=self.whole,
            time=max((entry["time"] for entry in run.journal()), default=0.0),
            sample=run.streams["raw"].rows if "raw" in run.streams else self._next_sample(),
            note={"unit": self.whole, "after": run.status, "error": run.error, "dropped": dropped},
        )

    def _next_sample(self) -> int:
        plays, rate = self.run.read("plays"), self.run.setup_values["sample_rate"]
        ends = (plays["first_sample"] + plays["duration"] * rate)[plays["first_sample"] >= 0]
        return math.ceil(float(ends.max(initial=0)))


def _frequency_and_peak(action: Play | Measure) -> tuple[float, float]:
    if isinstance(action, Measure):
        return action.frequency, action.amplitude
    drive = action.drive
    return drive.frequency if isinstance(drive, Carrier) else 0.0, drive.peak
