"""Holds a plan to the steps that it gave first, so that what plays is what was checked."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from labctl.core.errors import InputError
from labctl.core.steps import Ask, Step, Together


class FixedPlan:
    """Calling it walks the plan. It raises before any step that differs from an earlier walk.

    Only a hash of each step is kept, because a plan's drives may not fit in memory.
    """

    def __init__(self, steps: Callable[[], Iterable[Step]]) -> None:
        self._steps = steps
        self._hashes = array("q")
        self._complete = False
        self._digest = hashlib.sha256()

    def __call__(self) -> Iterator[Step]:
        count = 0
        for count, step in enumerate(self._steps(), 1):
            exact = hash(b"".join(_contents(step, np.float64)))
            if count > len(self._hashes) and not self._complete:
                self._hashes.append(exact)
                # Another computer may round a plan's arithmetic or a prompt's numbers differently.
                self._digest.update(b"" if isinstance(step, Ask) else _rounded(step))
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


def _rounded(step: Step) -> bytes:
    return b"".join(_contents(step, np.float32))


def _contents(value: object, precision: type[np.floating]) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | np.number | float | int):
        yield np.asarray(value, precision).tobytes()
    elif isinstance(value, Together):
        yield b"("
        for action in value.actions:
            yield from _contents(action, precision)
        yield b")"
    elif hasattr(value, "__dataclass_fields__"):
        yield type(value).__name__.encode()
        for name, item in vars(value).items():
            if item is not None and item is not False:
                yield name.encode()
                yield from _contents(item, precision)
    else:
        yield repr(value).encode()


def _changed(number: int) -> InputError:
    return InputError(
        f"the plan is not the one that was checked: step {number} has changed. A plan must give "
        "the same steps each time. Use self.rng for random numbers, and recording.stage for steps "
        "that depend on the analysis"
    )
