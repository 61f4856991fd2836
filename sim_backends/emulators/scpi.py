"""SCPI's grammar: short and long keywords in any case, optional nodes, chains, and errors."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

from .emulator import Emulator

Handler = Callable[[str, int], str | None]
"""Takes the arguments, and the number on the header's channel node."""


class ScpiError(Exception):
    """This error takes the SCPI code and its text."""


def short(keyword: str) -> str:
    return re.sub("[a-z]", "", keyword)


def number(text: str, **named: float) -> float:
    """`named` gives the values of words such as MIN."""
    try:
        return named[text.upper()[:3]] if text.upper()[:3] in named else float(text)
    except ValueError:
        raise ScpiError(-104, "Data type error") from None


def flag(text: str) -> bool:
    return text.upper() == "ON" or (text.upper() != "OFF" and bool(number(text)))


def choice(text: str, *keywords: str) -> str:
    for keyword in keywords:
        if text.upper() in (short(keyword), keyword.upper()):
            return short(keyword)
    raise ScpiError(-224, "Illegal parameter value")


def _header(pattern: str) -> re.Pattern[str]:
    """Make a pattern from the manuals' notation, such as [:SOURce#]:VOLTage[:LEVel]."""
    spelt = re.sub(r"[A-Za-z]+", lambda word: f"(?:{short(word[0])}|{word[0]})", pattern)
    for mark, meaning in {"[": "(?:", "]": ")?", "#": r"(\d?)", "*": r"\*"}.items():
        spelt = spelt.replace(mark, meaning)
    return re.compile(spelt, re.IGNORECASE)


class ScpiEmulator(Emulator):
    identity = ""
    no_error = '0,"No error"'
    queue_depth = 10

    def power_up(self) -> None:
        self.errors: deque[str] = deque()
        self._commands: list[tuple[re.Pattern[str], Handler | None, Handler | None]] = []
        self.on("*IDN", query=lambda *_: self.identity)
        self.on("*OPC", lambda *_: None, lambda *_: "1")
        self.on("*CLS", lambda *_: self.errors.clear())
        self.on("*RST", lambda *_: self.reset())
        self.on(":SYSTem:ERRor[:NEXT]", query=self._next_error)
        self.reset()

    def reset(self) -> None:
        raise NotImplementedError

    def changed(self) -> None:
        """Show the world the output as it is now."""
        raise NotImplementedError

    def on(
        self, pattern: str, command: Handler | None = None, query: Handler | None = None
    ) -> None:
        self._commands.append((_header(pattern), command, query))

    def stores(
        self, pattern: str, holder: Callable[[int], object], name: str, read: Callable[[str], Any]
    ) -> None:
        """Declare a plain setting, which is kept as an attribute."""
        self.on(
            pattern,
            lambda text, channel: setattr(holder(channel), name, read(text)),
            lambda _, channel: self.show(getattr(holder(channel), name)),
        )

    def show(self, value: object) -> str:
        if isinstance(value, float):
            return f"{value:+.6E}"
        return str(int(value)) if isinstance(value, bool) else str(value)

    def queue_error(self, code: int, text: str) -> None:
        if len(self.errors) < self.queue_depth:
            self.errors.append(f'{code:+d},"{text}"')
        else:
            self.errors[-1] = '-350,"Queue overflow"'

    def answer(self, message: str) -> str | None:
        replies, path = [], ""
        for part in filter(None, map(str.strip, message.split(";"))):
            header, _, arguments = part.partition(" ")
            if header.lstrip(":").startswith("*"):
                header = header.lstrip(":")
            else:
                # Without a leading colon, a header goes on from the one before.
                header = header if header.startswith(":") else f"{path}:{header}"
                path = header.rpartition(":")[0]
            try:
                replies.append(self._execute(header, arguments.strip()))
            except ScpiError as error:
                self.queue_error(*error.args)
                # A command error also discards the rest of the message.
                if -200 < error.args[0] <= -100:
                    break
            finally:
                self.changed()
        return ";".join(reply for reply in replies if reply is not None) or None

    def _execute(self, header: str, arguments: str) -> str | None:
        for pattern, command, query in self._commands:
            handler = query if header.endswith("?") else command
            if handler and (found := pattern.fullmatch(header.removesuffix("?"))):
                return handler(arguments, int(next(filter(None, found.groups()), 1)))
        raise ScpiError(-113, "Undefined header")

    def _next_error(self, *_: object) -> str:
        return self.errors.popleft() if self.errors else self.no_error
