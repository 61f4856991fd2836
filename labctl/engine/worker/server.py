"""The worker's life: open the bench, serve the front's requests, and leave everything safe."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import cast

from labctl.bench import BenchFile
from labctl.bench.conditions import read_conditions
from labctl.bench.preflight import check_instruments
from labctl.bench.rack import Rack
from labctl.bench.safe_state import make_safe
from labctl.core.errors import InstrumentError, LabctlError, Stopped, explain
from labctl.core.events import Instruction, Notice, Prompt
from labctl.core.recorded import STREAMS
from labctl.dsp import warm_up
from labctl.storage import RunLog

from ..messages import (
    Answer,
    Begin,
    Feed,
    Finish,
    Interim,
    OutputsOff,
    Pause,
    Pipe,
    PlanEnded,
    Reply,
    Stop,
)
from .controls import Controls
from .outlet import Outlet
from .sequencer import Sequencer

_IDLE_POLL = 1.0


class Server:
    def __init__(self, pipe: Pipe) -> None:
        self._messages = iter(pipe)
        self._outlet = Outlet(pipe)
        self._requests: SimpleQueue[Begin | Finish | OutputsOff | None] = SimpleQueue()
        self._controls = Controls()
        self._interim = Interim({}, {})

    def serve(self) -> None:
        try:
            file = next(self._messages, None)
            if file is not None and self._reply(partial(self._open, file)):
                threading.Thread(target=self._listen, name="listener", daemon=True).start()
                try:
                    self._serve_requests()
                finally:
                    if self._outlet.log:
                        self._finish_alone()
                    self._rack.close()
        finally:
            self._outlet.close()

    def shut_down(self) -> None:
        self._controls.stop()
        self._requests.put(None)

    def ask(self, text: str, wants_reply: bool = False) -> str:
        answer = self._controls.answer_to(lambda: self._outlet.emit(Prompt(text, wants_reply)))
        self._outlet.journal("answer", text=answer)
        return answer

    def warn(self, text: str) -> None:
        self._outlet.emit(Notice(text, warning=True))

    def instruct(self, text: str) -> None:
        self._outlet.emit(Instruction(text))

    def _open(self, file: BenchFile) -> None:
        self._file = file
        self._rack = Rack(file, self, lambda kind, text: self._outlet.journal(kind, text=text))
        self._outlet.emit(self._rack.connected())
        self._outlet.emit(read_conditions(self._rack, self.warn))
        warm_up()

    def _listen(self) -> None:
        """Never waits for anything but the pipe, so that a stop is always heard."""
        try:
            for message in self._messages:
                self._dispatch(message)
        finally:
            self.shut_down()

    def _dispatch(self, message: object) -> None:
        match message:
            case Begin():
                self._controls, self._interim = Controls(), Interim({}, {})
            case Interim():
                self._interim = message
                self._outlet.record(message)
            case Feed(tasks):
                self._controls.feed(tasks)
            case Pause(paused):
                self._controls.pause(paused)
            case Answer(text):
                self._controls.answer(text)
            case Stop() | OutputsOff():
                self._controls.stop()
            case _:
                self._outlet.record(message)
        if isinstance(message, Begin | Finish | OutputsOff):
            self._requests.put(message)

    def _serve_requests(self) -> None:
        for request in self._incoming():
            match request:
                case Begin():
                    if self._reply(partial(self._begin, request)):
                        self._outlet.emit(PlanEnded(self._play(request)))
                case Finish():
                    # A file that could not be finished is repaired once its writer has gone.
                    if not self._reply(partial(self._finish, request)):
                        return
                case OutputsOff():
                    self._reply(self._make_safe)

    def _incoming(self) -> Iterator[Begin | Finish | OutputsOff]:
        while True:
            try:
                request = self._requests.get(timeout=_IDLE_POLL)
            except Empty:
                self._outlet.emit(read_conditions(self._rack, lambda failure: None))
                continue
            if request is None:
                return
            yield request

    def _reply(self, action: Callable[[], None]) -> bool:
        self._outlet.emit(Reply(error := _attempt(action)))
        return error is None

    def _begin(self, begin: Begin) -> None:
        rack, header, schemas = self._rack, begin.header, begin.tables
        if header.setup:
            setup = self._file.setups[header.setup]
            rack.wire(header.setup, header.seed, begin.realtime)
            self._reconnect()
            check_instruments(rack, setup, begin.demands)
            header = replace(header, instruments=rack.snapshot())
            schemas = schemas | {k: v for k, v in STREAMS.items() if k != "raw" or begin.raw}
        start = rack.clock.now()
        self._outlet.run_time = lambda: rack.clock.now() - start
        self._outlet.log = RunLog(begin.path, header, schemas)

    def _reconnect(self) -> None:
        if self._rack.missing:
            self._rack.connect()
            self._outlet.emit(self._rack.connected())

    def _play(self, begin: Begin) -> LabctlError | None:
        if not begin.header.setup:
            return None
        setup = self._file.setups[begin.header.setup]
        sequencer = Sequencer(self._rack, setup, self._controls, self._outlet, begin.raw)
        try:
            error = _attempt(partial(sequencer.run, begin.demands))
        finally:
            unsafe = _attempt(self._make_safe)
        if unsafe and error and not isinstance(error, Stopped):
            return InstrumentError(f"{error}; and then: {unsafe}")
        return unsafe or error

    def _make_safe(self) -> None:
        failures = make_safe(self._rack, self._outlet.emit)
        for failure in failures:
            self.warn(failure)
        if failures:
            raise InstrumentError("; ".join(failures))

    def _finish_alone(self) -> None:
        gone = "the program that started this run ended"
        self._finish(Finish("interrupted", gone, self._interim.results, self._interim.units))

    def _finish(self, finish: Finish) -> None:
        self._outlet.journal("ended", status=finish.status)
        log, self._outlet.log = self._outlet.log, None
        if log:
            log.close(vars(finish))


def _attempt(action: Callable[[], None]) -> LabctlError | None:
    """The error, in a form that the front can receive without importing a driver."""
    try:
        action()
    except Exception as error:
        ours = isinstance(error, LabctlError) and type(error).__module__ == LabctlError.__module__
        return cast(LabctlError, error) if ours else InstrumentError(explain(error))
    return None
