"""Puts a run's messages into its file."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from labctl.core.errors import LabctlError
from labctl.core.events import Block, Instruction, Notice, Paused, Prompt, Readings, Status
from labctl.engine.ipc.messages import Begin, Finish, OperatorReply, ResultsSoFar, UnitDone
from labctl.storage import BackgroundWriter, create_run, load
from labctl.storage.layout import PLOTS

from .tables import Declare


class Recorder:
    def __init__(self) -> None:
        self.log: BackgroundWriter | None = None
        self.run_time: Callable[[], float] = lambda: 0.0
        self._results_so_far = ResultsSoFar({}, {})

    def begin(self, begin: Begin, now: Callable[[], float] = lambda: 0.0) -> Path:
        resume = begin.resume
        start = now() - (resume.time if resume else 0.0)
        self.run_time, self._results_so_far = lambda: now() - start, ResultsSoFar({}, {})
        path = resume.path if resume else create_run(begin.options.out, begin.header, begin.schemas)
        self.log = BackgroundWriter(path, resume.rows if resume else None)
        if resume:
            self.journal("resumed", instruments=begin.header.instruments, **resume.note)
        return path

    def record(self, message: object) -> None:
        match message:
            case Block(stream, columns) if log := self.log:
                log.append(stream, columns)
            case Declare(table, schema) if log := self.log:
                log.declare(table, schema)
            case Notice(text, warning):
                self.journal("warning" if warning else "notice", text=text)
            case Instruction(text):
                self.journal("instruction", text=text)
            case ResultsSoFar(results, units):
                self._results_so_far = message
                self.journal("results", results=results, units=units)
            case Prompt(text):
                self.journal("prompt", text=text)
            case OperatorReply(text):
                self.journal("told", text=text)
            case Paused(paused):
                self.journal("paused" if paused else "continued")
            case Readings(values):
                self.journal("readings", **values)
            case UnitDone(number, part):
                if part:
                    self.journal("part", unit=number, **vars(part))
                row = {"unit": np.array([number], "i4"), "time": np.array([self.run_time()])}
                self.record(Block("units", row))

    def journal(self, kind: str, **details: object) -> None:
        if log := self.log:
            log.journal(self.run_time(), kind, **details)

    def finish(self, finish: Finish) -> Path | None:
        """Close the file, and return where it is now."""
        self.journal("results", results=finish.results, units=finish.result_units)
        self.journal("ended", status=finish.status, error=finish.error)
        log, self.log = self.log, None
        if log is None:
            return None
        attributes = dict(vars(finish))
        if plots := attributes.pop("plots"):
            log.add_line(PLOTS, plots)
        return log.close(attributes)

    def finish_alone(self, error: str, failed: bool = False) -> None:
        """Close the file without the front, with the last results that it has sent."""
        status: Status = "failed" if failed else "interrupted"
        self.finish(Finish(status, error, self._results_so_far.results, self._results_so_far.units))


class LocalRecorder:
    """Takes the worker's place for a run that needs no instrument."""

    def __init__(self) -> None:
        self._recorder = Recorder()

    def send(self, message: object) -> None:
        self._recorder.record(message)

    def join(self) -> None:
        pass

    def request(self, message: Begin | Finish) -> Future[Any]:
        reply: Future[Any] = Future()
        try:
            if isinstance(message, Begin):
                reply.set_result(self._recorder.begin(message))
            else:
                reply.set_result(self._recorder.finish(message))
        except LabctlError as error:
            reply.set_exception(error)
        return reply


def amend(path: Path, finish: Finish) -> Status:
    """Give a file that its writer left behind the whole truth. Returns the status it then has."""
    with suppress(LabctlError, OSError):
        if (run := load(path)).status != "finished":
            recorder, last = (
                Recorder(),
                max((entry["time"] for entry in run.journal()), default=0.0),
            )
            recorder.log, recorder.run_time = BackgroundWriter(path), lambda: last
            recorder.finish(finish)
    with suppress(LabctlError):
        return load(path).status
    return "failed"
