"""A call on a thread that nobody has to wait for, since a driver's call may never return."""

import contextvars
import threading
from collections.abc import Callable


class BackgroundCall:
    def __init__(
        self, name: str, work: Callable[[], object], then: Callable[[], None] = lambda: None
    ) -> None:
        self.error: BaseException | None = None
        self.done = threading.Event()
        self._work, self._then = work, then
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._run,), name=name, daemon=True).start()

    def wait(self, give_up: Callable[[], object]) -> bool:
        """Return whether the call ended before `give_up` returned true."""
        while not self.done.wait(0.05):
            if give_up():
                return False
        return True

    def _run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            self.error = error
        self.done.set()
        self._then()
