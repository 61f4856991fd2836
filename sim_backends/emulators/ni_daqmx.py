"""NI-DAQmx's C functions on the card model. Each takes the plain arguments of its namesake."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import count
from typing import Any

import numpy as np

from .ni_card import INPUT_RANGES, INPUTS, OUTPUT_RANGE, OUTPUTS, OVERFLOW, UNDERFLOW, Card, Task

_DIFFERENTIAL, _DEFAULT_WIRING, _NO_REGENERATION = 10106, -1, 10158
_RESERVED, _BAD_VALUE, _BAD_TASK, _BAD_ATTRIBUTE = -50103, -200077, -200088, -200197
_NOT_FOR_THIS_TASK, _TOO_FAST, _RIGHT_JUSTIFIED = -200452, -200332, 10279
# Each way to wire an input, with its bit in the list of those that a channel offers.
_WIRINGS = {10083: 1, 10078: 2, _DIFFERENTIAL: 4}
_TERMINAL_NAMES = (0x2F1B, 0x2F1E)
_WITHOUT_TASK = (
    "GetSystemInfoAttribute",
    "GetDeviceAttribute",
    "GetPhysicalChanAttribute",
    "ResetDevice",
)
_START, _STOP, _VERIFY, _COMMIT, _RESERVE = range(5)
_TEXTS = {
    _RESERVED: "The specified resource is reserved.",
    _BAD_VALUE: "Requested value is not a supported value for this property.",
}
Reply = tuple[int, Any, str]


class _Status(Exception):
    """This error takes the status code, and any count of samples that were moved."""


class Daqmx:
    """`present` holds the world still, with its clock up to date."""

    troubles = ("already_on", "underflow", "overflow", "silence", "drop", "no_route")

    def __init__(
        self, card: Card, name: str, present: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self.card, self._name, self._present = card, name, present
        self._tasks: dict[int, Task] = {}
        self._handles = count(1)
        self.messages = 0
        """How many reads there have been."""
        self.due: dict[int, str] = {}
        self.silent = self._unplugged = False
        self._functions: dict[str, Callable[..., Any]] = {
            "GetSystemInfoAttribute": self._system,
            "GetDeviceAttribute": self._device,
            "GetPhysicalChanAttribute": self._physical_channel,
            "ResetDevice": self._reset,
            "CreateAIVoltageChan": self._add_input,
            "CreateAOVoltageChan": self._add_output,
            "CfgSampClkTiming": self._time,
            "CfgDigEdgeStartTrig": lambda task, source, _: setattr(task, "trigger", source),
            "SetWriteAttribute": self._set,
            "SetBufferAttribute": self._set,
            "TaskControl": self._control,
            "StartTask": lambda task: self._control(task, _START),
            "StopTask": lambda task: self._control(task, _STOP),
            "IsTaskDone": self._is_done,
            "ClearTask": self._clear,
            "ReadAnalogScalarF64": self._read_one,
            "GetChanAttribute": lambda task, _, attribute: self._get(task, attribute),
        }
        for group in ("Task", "Timing", "Trig", "Buffer", "Read", "Write"):
            self._functions[f"Get{group}Attribute"] = self._get

    @property
    def function_names(self) -> list[str]:
        return [*self._functions, "CreateTask", "WriteAnalogF64", "ReadBinaryI16"]

    def already_on(self) -> None:
        self.card.hold({"ao0": 0.4})

    def underflow(self) -> None:
        if task := self.card.playing():
            task.error = UNDERFLOW

    def overflow(self) -> None:
        if task := self.card.listening():
            task.error = OVERFLOW

    def silence(self) -> None:
        """Stop the card's clock."""
        self.silent = True

    def drop(self) -> None:
        """Act as if the card's cable were pulled."""
        self._unplugged = True
        self.underflow()

    def no_route(self) -> None:
        self.card.model = self.card.model._replace(shares_clock=False)

    def end_session(self, session: object) -> None:
        """The driver frees the tasks of a process that has gone. The outputs stay as they are."""
        for task in [task for task in self.card.tasks if task.session is session]:
            self._clear(task)

    def call(
        self, session: object, name: str, arguments: list[Any], payload: bytes
    ) -> tuple[Reply, bytes]:
        try:
            if name == "ReadBinaryI16":
                return (0, arguments[1], ""), self._read(*arguments)
            with self._present():
                if name == "CreateTask":
                    self._tasks[handle := next(self._handles)] = task = Task(
                        session, self.card.model.bits
                    )
                    self.card.tasks.append(task)
                    return (0, handle, ""), b""
                if name not in _WITHOUT_TASK:
                    arguments = [self._task(arguments[0]), *arguments[1:]]
                if name == "WriteAnalogF64":
                    return (0, self._write(payload, *arguments), ""), b""
                return (0, self._functions[name](*arguments), ""), b""
        except _Status as status:
            code, moved = status.args[0], status.args[1] if status.args[1:] else None
            return (code, moved, f"{_TEXTS.get(code, 'Emulated error.')}\nStatus Code: {code}"), b""

    def _task(self, handle: int) -> Task:
        if handle not in self._tasks:
            raise _Status(_BAD_TASK)
        return self._tasks[handle]

    def _check(self, task: Task) -> None:
        if task.error:
            raise _Status(task.error)

    def _is_done(self, task: Task) -> bool:
        self._check(task)
        return not task.running

    def _system(self, attribute: int) -> object:
        names = "" if self._unplugged else self._name
        return _attribute({0x1272: 24, 0x1923: 0, 0x2F22: 0, 0x193B: names}, attribute)

    def _device(self, name: str, attribute: int) -> object:
        self._local(f"{name}/")
        model = self.card.model
        values = {
            0x631: model.product,
            0x632: 0xE301A7E,
            0x22CA: False,
            0x231E: ", ".join(f"{self._name}/{channel}" for channel in INPUTS),
            0x231F: ", ".join(f"{self._name}/{channel}" for channel in OUTPUTS),
            0x298C: model.input_rate,
            0x298F: model.is_simultaneous,
            0x2990: [side * span for span in INPUT_RANGES for side in (-1, 1)],
            0x2996: True,
            0x2997: model.output_rates[0],
            0x299B: [-OUTPUT_RANGE, OUTPUT_RANGE],
        }
        return _attribute(values, attribute)

    def _physical_channel(self, name: str, attribute: int) -> object:
        if self._local(name) not in INPUTS:
            raise _Status(-200170)
        return _attribute({0x2342: sum(_WIRINGS[wiring] for wiring in self._wirings())}, attribute)

    def _wirings(self) -> list[int]:
        return [_DIFFERENTIAL] if self.card.model.is_simultaneous else list(_WIRINGS)

    def _fastest(self, task: Task) -> float:
        model = self.card.model
        return model.output_rates[len(task.channels) - 1] if task.kind == "ao" else model.input_rate

    def _local(self, channel: str) -> str:
        device, _, local = channel.strip(" /").lower().partition("/")
        if device != self._name.lower() or self._unplugged:
            raise _Status(-200220)
        return local

    def _reset(self, name: str) -> None:
        self._local(name)
        for task in self.card.tasks:
            task.running = task.reserved = False
            task.error = -88709
        self.card.hold(dict.fromkeys(OUTPUTS, 0.0))

    def _add(self, task: Task, kind: str, names: str, known: tuple[str, ...]) -> None:
        channels = [self._local(name) for name in names.split(",")]
        if not set(channels) <= set(known):
            raise _Status(-200170)
        task.kind = kind
        task.channels += channels

    def _add_input(
        self, task: Task, names: str, _: str, wiring: int, low: float, high: float, *__: object
    ) -> None:
        self._add(task, "ai", names, (*INPUTS, *(f"_{name}_vs_aognd" for name in OUTPUTS)))
        fitting = [span for span in INPUT_RANGES if span >= max(high, -low)]
        if wiring not in (*self._wirings(), _DEFAULT_WIRING) or not fitting:
            raise _Status(_BAD_VALUE)
        task.range = fitting[0]

    def _add_output(
        self, task: Task, names: str, _: str, low: float, high: float, *__: object
    ) -> None:
        self._add(task, "ao", names, OUTPUTS)
        task.range = max(high, -low)
        if task.range > OUTPUT_RANGE:
            raise _Status(_BAD_VALUE)

    def _time(self, task: Task, source: str, rate: float, *_: object) -> None:
        task.rate, task.clock = rate, source
        if task.kind == "ai":
            task.size = round(rate / 2)

    def _set(self, task: Task, attribute: int, value: int) -> None:
        if (
            _attribute({0x1453: "regeneration", 0x186C: "size", 0x186D: "size"}, attribute)
            == "size"
        ):
            task.size = value
        else:
            task.regenerates = value != _NO_REGENERATION

    def _get(self, task: Task, attribute: int) -> object:
        if attribute in _TERMINAL_NAMES and not self.card.model.names_terminals:
            raise _Status(_NOT_FOR_THIS_TASK)
        values = {
            0x1276: "task",
            0x22C8: self._fastest(task),
            0x1765: float(task.bits),
            0x22DA: 16 if task.bits <= 16 else 32,
            0x50: _RIGHT_JUSTIFIED,
            0x1273: ", ".join(f"{self._name}/{channel}" for channel in task.channels),
            0x1344: task.rate and (task.rate if task.clock else task.actual_rate()),
            0x2F1B: f"/{self._name}/{task.kind}/SampleClock",
            0x2F1E: f"/{self._name}/{task.kind}/StartTrigger",
            0x187F: 10100 if task.kind == "ai" else 10102,
            0x1815: task.range,
            0x1930: task.scaling,
            0x1223: len(task.buffer),
            0x1460: task.size - len(task.buffer),
        }
        values |= dict.fromkeys((0x217B, 0x217E), len(task.channels))
        values |= dict.fromkeys((0x186C, 0x186D), task.size)
        return _attribute(values | dict.fromkeys((0x192A, 0x192B), task.moved), attribute)

    def _control(self, task: Task, action: int) -> None:
        if action not in (_START, _VERIFY, _COMMIT, _RESERVE):
            task.running = task.reserved = False
            self.card.hold({})
            return
        self._local(self._name)
        model = self.card.model
        if (task.rate or 0) > self._fastest(task):
            raise _Status(_TOO_FAST)
        if task.trigger not in ("", f"/{self._name}/ai/StartTrigger"):
            raise _Status(-89120)
        if task.clock not in ("", f"/{self._name}/ao/SampleClock"):
            raise _Status(-89120)
        if task.clock and not model.shares_clock:
            raise _Status(-89136)
        if action != _VERIFY and self.card.holder(task.kind) not in (None, task):
            raise _Status(_RESERVED)
        if action == _START and task.kind == "ao" and task.rate and not len(task.buffer):
            raise _Status(-200462)
        task.reserved |= action != _VERIFY
        task.running |= action == _START
        if action == _START:
            # An output that starts after the input has missed its trigger.
            task.awaits_trigger = bool(task.trigger)
            if task.kind == "ai" and (output := self.card.holder("ao")):
                output.awaits_trigger = False
        self.card.world.keep_pace_from_now()

    def _clear(self, task: Task) -> None:
        self.card.tasks.remove(task)
        self._tasks = {handle: other for handle, other in self._tasks.items() if other is not task}
        if task.kind == "ao" and task.running:
            self.card.hold({})

    def _write(self, payload: bytes, task: Task, samples: int, auto_start: bool, *_: object) -> int:
        volts = np.frombuffer(payload).reshape(len(task.channels), samples)
        self._check(task)
        if not -task.range <= volts.min() <= volts.max() <= task.range:
            raise _Status(-200561, 0)
        if task.rate is None:
            self._control(task, _RESERVE)
            self.card.hold(dict(zip(task.channels, volts[:, -1].tolist(), strict=True)))
            return samples
        task.size = task.size or samples
        if (excess := len(task.buffer) + samples - task.size) > 0:
            if not task.running:
                raise _Status(-200293, 0)
            if self.card.world.realtime or self.card.play(excess) < excess:
                raise _Status(-200292, 0)
        task.buffer.put(volts)
        if auto_start and not task.running:
            self._control(task, _START)
        return samples

    def _read_one(self, task: Task, _: float) -> float:
        self._control(task, _RESERVE)
        return self.card.world.held.get(task.channels[0][1:4], 0.0)

    def _read(self, handle: int, samples: int, timeout: float, *_: object) -> bytes:
        """Virtual time passes only because a read would block."""
        deadline = time.perf_counter() + timeout
        with self._present():
            self.messages += 1
            if trouble := self.due.pop(self.messages, ""):
                getattr(self, trouble)()
        while True:
            with self._present():
                task, realtime = self._task(handle), self.card.world.realtime
                if not (realtime or self.silent) and self.card.listening() is task:
                    self.card.play(max(0, samples - len(task.buffer)))
                self._check(task)
                if len(task.buffer) >= samples and not self.silent:
                    return task.buffer.take(samples).tobytes()
                if not realtime or time.perf_counter() > deadline:
                    # A read that times out has still taken what there was.
                    if taken := min(samples - 1, len(task.buffer)):
                        task.buffer.take(taken)
                    raise _Status(-200284, taken)
                wait = (samples - len(task.buffer)) / (task.rate or 1e3)
            time.sleep(min(max(wait, 1e-3), 0.05))


def _attribute(values: dict[int, Any], attribute: int) -> Any:
    if attribute not in values:
        raise _Status(_BAD_ATTRIBUTE)
    return values[attribute]
