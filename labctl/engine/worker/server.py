"""The worker's life: open the bench, serve the front's requests, and leave everything safe."""

import gc
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from queue import SimpleQueue

from labctl.bench.instruments.locks import InstrumentLocks
from labctl.core.errors import Interrupted, LabctlError, Stopped, portable
from labctl.core.events import Notice
from labctl.dsp.demodulation import warm_up
from labctl.engine.ipc.heartbeat import Heartbeat
from labctl.engine.ipc.messages import (
    Answer,
    Begin,
    Feed,
    Finish,
    ManualStep,
    Open,
    OutputsOff,
    Pause,
    Pipe,
    PlanEnded,
    ReadChannels,
    Reply,
    Stop,
)
from labctl.storage import repair_abandoned

from .controls import Controls
from .publisher import Publisher
from .supervisor import Supervisor

_FRONT_GONE = "the program that started this run ended"
_Request = Begin | ManualStep | ReadChannels | Finish | OutputsOff


class FrontHung(Interrupted):
    pass


class Server:
    def __init__(self, pipe: Pipe) -> None:
        self._messages = iter(pipe)
        self._publisher = Publisher(pipe)
        # Each with the controls that came with it. An error is a stop that nobody waits for.
        self._requests: SimpleQueue[tuple[_Request | LabctlError | None, Controls]] = SimpleQueue()
        self._controls = Controls()
        self._unserved: list[Controls] = []
        self._reason_for_leaving = _FRONT_GONE
        self._front_gone = False
        self._locks: InstrumentLocks | None = None

    def serve(self) -> bool:
        """Serve until the front leaves. Return False if a driver's call still hangs."""
        opening: Open | None = next(self._messages, None)
        if opening is None:
            return True
        self._heartbeat = Heartbeat(self._beat, lambda: opening.time_limit, self._front_hung)
        threading.Thread(target=self._listen, name="listener", daemon=True).start()
        with ExitStack() as self._held:
            self._held.callback(self._publisher.close)
            if not self._reply(partial(self._open, opening)):
                return True
            try:
                self._serve_requests()
            finally:
                self._leave()
            return not self._supervisor.hung

    def shut_down(self, why: str = _FRONT_GONE) -> None:
        self._reason_for_leaving = why
        self._stop_all(Interrupted(why))
        if self._locks:
            self._locks.announce_leaving()
        self._requests.put((None, self._controls))

    def _open(self, opening: Open) -> None:
        self._locks = self._held.enter_context(InstrumentLocks(opening.file, opening.holder))
        self._holder = opening.holder
        self._supervisor = Supervisor(opening.file, self._publisher, self._stop_by_itself)
        self._held.callback(self._supervisor.close)
        for text in repair_abandoned():
            self._publisher.emit(Notice(text))
        warm_up()
        # What is loaded stays, and the collector would hold up the stream to look through it.
        gc.freeze()

    def _listen(self) -> None:
        """This waits for nothing but the pipe, so that a stop is always heard."""
        try:
            for message in self._messages:
                self._heartbeat.hear()
                self._dispatch(message)
        finally:
            self._front_gone = True
            self.shut_down()

    def _dispatch(self, message: object) -> None:
        match message:
            case Begin() | ManualStep():
                for controls in self._unserved.copy():
                    controls.made_safe.update(
                        message.made_safe if isinstance(message, ManualStep) else ()
                    )
                self._controls = Controls()
                self._unserved.append(self._controls)
            case Feed(tasks):
                self._controls.feed(tasks)
            case Pause(paused):
                self._controls.pause(paused)
            case Answer(text):
                self._controls.answer(text)
            case Stop() | OutputsOff():
                self._stop_all()
            case _:
                self._publisher.record(message)
        if isinstance(message, _Request):
            self._requests.put((message, self._controls))

    def _beat(self) -> None:
        """No beat is sent while a driver hangs, so that the front takes over."""
        if not (hasattr(self, "_steward") and self._supervisor.is_stuck()):
            self._publisher.beat()

    def _stop_all(self, why: LabctlError | None = None) -> None:
        """Stop what is being done, and what is queued behind it."""
        for controls in self._unserved.copy():
            controls.stop(why)

    def _front_hung(self) -> None:
        if not self._front_gone:
            self._stop_by_itself(FrontHung("the program that started this run stopped responding"))

    def _stop_by_itself(self, why: LabctlError) -> None:
        self._stop_all(why)
        self._requests.put((why, self._controls))

    def _serve_requests(self) -> None:
        supervisor = self._supervisor
        while not supervisor.hung:
            request, controls = self._requests.get()
            match request:
                case None:
                    return
                case Begin():
                    if self._reply(partial(supervisor.begin, request)):
                        self._play(request, controls)
                case ManualStep():
                    self._reply(partial(supervisor.hold, request, controls))
                case ReadChannels():
                    self._reply(supervisor.read)
                case Finish():
                    # A file that could not be finished is repaired once its writer has gone.
                    if not self._reply(partial(self._publisher.finish, request)):
                        return
                case OutputsOff():
                    self._reply(supervisor.switch_off)
                case LabctlError():
                    supervisor.release(request)
            if isinstance(request, Begin | ManualStep):
                self._unserved.remove(controls)

    def _play(self, begin: Begin, controls: Controls) -> None:
        error = self._supervisor.play(begin, controls)
        self._reason_for_leaving = str(error or "") or _FRONT_GONE
        if error and isinstance(controls.reason, FrontHung):
            with suppress(LabctlError):
                self._publisher.finish_alone(str(error), failed=not isinstance(error, Interrupted))
        if not self._supervisor.hung:
            self._publisher.emit(PlanEnded(error and portable(error)))

    def _reply(self, action: Callable[[], object]) -> bool:
        try:
            reply = Reply(action(), None)
        except Exception as error:
            reply = Reply(None, portable(error))
        self._publisher.emit(reply)
        return reply.error is None

    def _leave(self) -> None:
        self._supervisor.release(
            Stopped() if self._front_gone else Interrupted(self._reason_for_leaving)
        )
        unsafe, was_open = self._supervisor.failures, self._publisher.log is not None
        with suppress(LabctlError):
            self._publisher.finish_alone(self._reason_for_leaving, failed=bool(unsafe))
        if self._front_gone:
            tell_user([*unsafe, *self._supervisor.instructions * was_open], self._holder.is_alive())


# The flags ask for an error's icon, and for a box that stays above all other windows.
_MESSAGE_BOX = (
    "import ctypes, sys; ctypes.windll.user32.MessageBoxW(0, sys.argv[1], 'labctl', 4112)"
)


def tell_user(lines: list[str], program_is_alive: bool) -> None:
    with suppress(OSError):
        for text in lines:
            print(f"labctl: {text}", file=sys.stderr, flush=True)
    # On Windows the worker's console is hidden. The box waits for a click, in its own process.
    if lines and sys.platform == "win32" and not program_is_alive:
        subprocess.Popen([sys.executable, "-Ic", _MESSAGE_BOX, "\n".join(lines)])
