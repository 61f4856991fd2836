"""A stage is a plan, or the steps that an analysis adds. It is held to the steps it gave first."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labctl.bench import Task
from labctl.core.errors import InputError
from labctl.core.steps import Action, Ask, Step, Together, as_action

Steps = Callable[[], Iterable[Step]]
_PLAIN = (str, float, int, np.ndarray, np.floating, np.integer)
_NOTHING = ()


class FixedSteps:
    """Calling it walks the steps. It raises before any step that differs from an earlier walk.

    `units` gives the unit of each channel. Only a hash of each step is kept, because the drives of
    a plan may not fit in memory.
    """

    def __init__(self, steps: Steps, units: Mapping[str, str]) -> None:
        self._steps, self._units = steps, units
        self._hashes = array("q")
        self._complete = False
        self._digest = hashlib.sha256()

    def __call__(self) -> Iterator[Step]:
        count = 0
        for count, step in enumerate(map(self._in_si, self._steps()), 1):
            exact = hash(tuple(map(_exact, contents := _contents(step))))
            if count > len(self._hashes) and not self._complete:
                self._hashes.append(exact)
                # Another computer may round a plan's arithmetic or a prompt's numbers differently.
                if not isinstance(step, Ask):
                    self._digest.update(b"".join(map(_rounded, contents)))
            elif count > len(self._hashes) or exact != self._hashes[count - 1]:
                raise _changed(count)
            yield step
        if count < len(self._hashes):
            raise _changed(count + 1)
        self._complete = True

    @property
    def digest(self) -> str:
        """Identifies the steps for a later resume or replay. It is valid after one whole walk."""
        return self._digest.hexdigest()

    def _in_si(self, step: object) -> Step:
        if isinstance(step, Together):
            if not step.actions or any(isinstance(each, Together) for each in step.actions):
                raise InputError("a Together needs at least one action, and no other Together")
            return Together(*(as_action(each).in_si(self._units) for each in step.actions))
        return as_action(step).in_si(self._units)


@dataclass(frozen=True)
class Stage:
    """`conditions` holds the values to which earlier stages have set channels."""

    steps: FixedSteps
    is_last: bool = True
    number: int = 0
    first_unit: int = 0
    conditions: Mapping[str, float] = field(default_factory=dict)

    def tasks(self) -> Iterator[list[Task]]:
        """Yield the tasks of each step in turn, with the units numbered."""
        unit = self.first_unit
        for step in self.steps():
            if isinstance(step, Action) and not step.is_recorded:
                yield [Task(step)]
                continue
            actions = step.actions if isinstance(step, Together) else (step,)
            last = len(actions) - 1
            yield [Task(action, unit, n == 0, n == last) for n, action in enumerate(actions)]
            unit += 1


def _contents(value: object) -> list[object]:
    """Flatten a step into its names, numbers and arrays."""
    if isinstance(value, _PLAIN):
        return [value]
    if isinstance(value, tuple | list):
        return ["(", *(part for item in value for part in _contents(item)), ")"]
    if not (isinstance(value, dict | Action) or hasattr(value, "__dataclass_fields__")):
        return [repr(value)]
    parts: list[object] = [type(value).__name__]
    # What is left at its default does not count, so that a later release may add fields.
    for name, item in (value if isinstance(value, dict) else vars(value)).items():
        if not (item is None or item is False or item is _NOTHING):
            parts += (name, item) if isinstance(item, _PLAIN) else (name, *_contents(item))
    return parts


def _exact(part: Any) -> object:
    """A number is not hashed as it is, because Python gives -1 and -2 the same hash."""
    if isinstance(part, str):
        return part
    return part.tobytes() if isinstance(part, np.ndarray) else float(part).hex()


def _rounded(part: Any) -> bytes:
    return part.encode(errors="replace") if isinstance(part, str) else np.float32(part).tobytes()


def _changed(number: int) -> InputError:
    return InputError(
        f"the plan is not the one that was checked: step {number} has changed. A plan must give "
        "the same steps each time. Use self.rng for random numbers, and recording.stage for steps "
        "that depend on the analysis"
    )
