"""Stands in for NI's C library under the real nidaqmx package, and forwards to the card model.

It rests on nidaqmx's private `_lib`, so constraints.txt pins that package's version.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from nidaqmx._lib import DaqFunctionImporter, lib_importer

from .connection import Connection, Payload

_SEAM = ("_windll", "_cdll", "_encoding")


class Shim:
    def __init__(self, connection: Connection, set_clock: Callable[[float], None]) -> None:
        self._connection, self._set_clock = connection, set_clock
        self._thread = threading.local()
        self._functions = {name: _Function(name, self._forward) for name in self._names()}
        self._functions["GetExtendedErrorInfo"] = _Function("", self._last_error)
        self._before = [getattr(lib_importer, name) for name in _SEAM]
        importer: Any = DaqFunctionImporter
        library = importer(
            type("Library", (), {f"DAQmx{k}": f for k, f in self._functions.items()})
        )
        self._install([library, library, "utf-8"])

    def remove(self) -> None:
        self._install(self._before)

    def _names(self) -> list[str]:
        return list(self._connection.call("card_functions")[0][0])

    def _install(self, values: list[Any]) -> None:
        for name, value in zip(_SEAM, values, strict=True):
            setattr(lib_importer, name, value)

    def _last_error(self, _: str, buffer: Any, size: int) -> int:
        buffer.value = self._thread.error.encode()[: size - 1]
        return 0

    def _forward(self, name: str, *arguments: Any) -> int:
        """Plain arguments go over. What comes back is stored through the pointers among them."""
        array = next((a for a in arguments if isinstance(a, np.ndarray)), None)
        pointer = next((a._obj for a in arguments if hasattr(a, "_obj")), None)
        # A getter of text or of an array ends with a buffer and its size.
        sized = name.startswith("Get") and pointer is None
        plain = [
            getattr(a, "value", a)
            for a in arguments[: -2 if sized else None]
            if not (a is None or a is array or hasattr(a, "_obj"))
        ]
        payload: Payload = b""
        if array is not None and name.startswith("Write"):
            payload = array.data.cast("B")
        ((status, value, error), now), samples = self._connection.call(
            "card", name, plain, payload=payload
        )
        self._set_clock(now)
        self._thread.error = error
        if samples and array is not None:
            array.data.cast("B")[: len(samples)] = samples
        if pointer is not None and value is not None:
            pointer.value = value
        return _fill(value, *arguments[-2:]) if sized and not status else int(status)


class _Function:
    """Checks its arguments as ctypes would, which refuses a wrong dtype or layout."""

    def __init__(self, name: str, call: Callable[..., int]) -> None:
        self._name, self._call = name, call
        self.argtypes: list[Any] | None = None

    def __call__(self, *arguments: Any) -> int:
        for n, (kind, argument) in enumerate(zip(self.argtypes or (), arguments, strict=False)):
            try:
                kind.from_param(argument)
            except TypeError as error:
                raise ctypes.ArgumentError(f"argument {n + 1}: {error}") from None
        return self._call(self._name, *arguments)


def _fill(value: str | list[float], buffer: Any, size: int) -> int:
    """Asked with size 0, a getter returns the size that it needs."""
    data = value.encode() + b"\0" if isinstance(value, str) else np.array(value, float).tobytes()
    if not size:
        return len(data) if isinstance(value, str) else len(value)
    ctypes.memmove(buffer, data, len(data))
    return 0
