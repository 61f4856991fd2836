"""What the emulators of message-based instruments share."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

from ..world import World


class Emulator:
    reply_ending = "\n"
    message = re.compile(r"[^\r\n]*(?:\r\n?|\n)")
    """One whole message."""
    troubles: ClassVar[tuple[str, ...]] = ()
    """Faults of its own, each of which is a method."""

    def __init__(
        self, world: World, options: dict[str, Any], report: Callable[[float], None]
    ) -> None:
        """`options` are the bench file's, which say how the instrument is wired and configured.

        `report` takes the level of its output whenever that changes.
        """
        self.world, self.options, self.report = world, options, report
        self.power_up()

    def power_up(self) -> None:
        pass

    def answer(self, message: str) -> str | None:
        raise NotImplementedError

    def greeting(self) -> str | None:
        """What it says first on a new connection."""
        return None

    def chatter(self) -> str | None:
        """What it says unasked, every so often."""
        return None

    def tick(self) -> None:
        """The world's clock has moved."""
