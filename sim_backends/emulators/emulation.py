"""A whole bench of emulators around one simulated world, whose clock this process owns."""

import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self

import tomlkit

from labctl.bench.config.bench_file import parse_bench_text
from labctl.core.errors import InputError, explain
from labctl.core.recorded import Part

from ..remote.connection import HOST, Message, receive, send
from ..simulator import Simulator
from .alicat import Alicat
from .emulator import LINK_FAULTS, Emulator, LoopbackServer, Served
from .generic_scpi import GenericScpi
from .keithley_2400 import Keithley2400
from .keysight_33500 import Keysight33500
from .lakeshore import LakeShore336
from .newport_esp301 import Esp301
from .ni_card import MODELS, Card
from .ni_daqmx import Daqmx
from .pfeiffer_tpg import PfeifferTpg
from .srs_sr860 import SR865A

_EMULATORS: dict[str, type[Emulator]] = {
    "bias.keithley-2400": Keithley2400,
    "bias.scpi": Keithley2400,
    "generator.keysight-33500": Keysight33500,
    "generator.scpi": Keysight33500,
    "lock_in.sr860": SR865A,
    "pressure_gauge.pfeiffer-tpg": PfeifferTpg,
    "pressure_controller.alicat": Alicat,
    "temperature_controller.lakeshore": LakeShore336,
    "stage.esp301": Esp301,
}
_HISTORY = 100_000


class Change(NamedTuple):
    """An output's new level at its own terminals, on the wall's clock and on the bench's."""

    wall: float
    time: float
    role: str
    level: float


class Emulation:
    """Serves the instruments of a bench file. `text` is that file with the emulators' addresses.

    The clock follows the wall's, except while a run that is not in real time holds it.
    """

    def __init__(self, source: str | None = None, card: str = "6366", path: str = "") -> None:
        if source is None:
            source = files(__package__).joinpath("bench.toml").read_text(encoding="utf-8")
        self._file = file = parse_bench_text(source, path)
        self.world = Simulator(file)
        self.history: deque[Change] = deque(maxlen=_HISTORY)
        self.served: dict[str, Served] = {}
        self._lock = threading.RLock()
        self._clock_holder: object = None
        self._follow_the_wall()
        daq = file.instruments.get("daq")
        name = ((daq and daq.model_extra) or {}).get("device", "Dev1")
        self.card = Card(self.world, MODELS[card], partial(self._record, "daq"))
        self.daqmx = Daqmx(self.card, name, self.present)
        self._control = LoopbackServer(self._serve_calls)
        try:
            self.text = self._serve_instruments(source)
        except BaseException:
            self.close()
            raise

    def inject(self, role: str, fault: str, after: int = 0) -> None:
        """Make it happen now, or after this many more messages (for the card, reads)."""
        target = self.daqmx if role == "daq" else self.served.get(role)
        if target is None:
            raise InputError(f"{role} is not emulated; these are: daq, {', '.join(self.served)}")
        subject = target if isinstance(target, Daqmx) else target.emulator
        known = (*(() if target is self.daqmx else LINK_FAULTS), *subject.troubles)
        if fault not in known:
            text = f"{role} has no fault {fault!r}; it has {', '.join(known)}"
            raise InputError(role + text.removeprefix(role).replace("_", "-"))
        with self.present():
            if after or fault not in subject.troubles:
                target.due[target.messages + after + 1] = fault
            else:
                getattr(subject, fault)()

    @contextmanager
    def present(self) -> Iterator[None]:
        """Hold the world still, with its clock up to date."""
        with self._lock:
            self._pass(self.world.lag())
            yield

    def close(self) -> None:
        servers = [self._control, *(served.server for served in self.served.values())]
        with ThreadPoolExecutor(len(servers)) as pool:
            list(pool.map(LoopbackServer.close, servers))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _serve_instruments(self, source: str) -> str:
        document: Any = tomlkit.parse(source)
        for table in document["setups"].values():
            if "twin" in table:
                table["twin"] = str(Path(self._file.path).parent.absolute() / table["twin"])
        document["emulator"] = self._control.port
        for role, binding in self._file.instruments.items():
            key = f"{role}.{binding.backend}"
            if key == "daq.ni" or (binding.backend in ("simulated", "manual") and role != "daq"):
                continue
            if key not in _EMULATORS:
                raise InputError(f"there is no emulator for the {role} back end {binding.backend}")
            options = binding.options(role).model_dump()
            kind = _EMULATORS[key]
            if binding.backend == "scpi" and options["model"] not in getattr(kind, "identity", ""):
                kind = GenericScpi
            emulator = kind(self.world, options, partial(self._record, role))
            self.served[role] = Served(emulator, self.present, lateness=1.3 * options["timeout"])
            port, table = self.served[role].server.port, document["instruments"][role]
            if "address" in table:
                table["address"], table["visa"] = f"TCPIP0::{HOST}::{port}::SOCKET", "@py"
            else:
                table["port"] = f"socket://{HOST}:{port}"
        return tomlkit.dumps(document)

    def _record(self, role: str, level: float) -> None:
        self.history.append(Change(time.time(), self.world.now(), role, level))

    def _pass(self, seconds: float) -> None:
        for served in list(self.served.values()):
            served.emulator.tick()
        if seconds > 0:
            self.card.pass_time(seconds)
            for served in list(self.served.values()):
                served.emulator.tick()

    def _follow_the_wall(self) -> None:
        self._clock_holder, self.world.realtime = None, True
        self.world.keep_pace_from_now()

    def _serve_calls(self, connection: socket.socket) -> None:
        try:
            with connection.makefile("rb") as stream, suppress(ValueError):
                while True:
                    request, payload = receive(stream)
                    try:
                        value, answer = self._call(connection, request, payload)
                        reply: Message = {"value": [value, self.world.now() + self.world.lag()]}
                    except Exception as error:
                        reply, answer = {"error": f"emulators: {explain(error)}"}, b""
                    send(connection, reply, answer)
        finally:
            with self.present():
                self.daqmx.end_session(connection)
                if self._clock_holder is connection:
                    self._follow_the_wall()

    def _call(self, session: object, request: dict[str, Any], payload: bytes) -> tuple[Any, bytes]:
        value: object = None
        if request["call"] == "card":
            name, arguments = request["arguments"]
            return self.daqmx.call(session, name, arguments, payload)
        with self.present():
            match request["call"], request["arguments"]:
                case "card_functions", _:
                    value = self.daqmx.function_names
                case "advance", [seconds]:
                    self._skip(seconds)
                case "mount", [name, seed, realtime, first_unit]:
                    if name not in self._file.setups:
                        raise InputError(f"they have no set-up {name!r}: start them again")
                    self.world.mount(name, self._file.setups[name], seed, realtime, first_unit)
                    self._clock_holder = None if realtime else session
                case "instrument", [role, method, *arguments]:
                    value = self._simulated(role, method, arguments)
        return value, b""

    def _skip(self, seconds: float) -> None:
        self._pass(seconds)
        self.world.keep_pace_from_now()

    def _simulated(self, role: str, method: str, arguments: list[Any]) -> object:
        if method.startswith("_"):
            raise InputError(f"{role} has no method {method}")
        value = getattr(self.world.instrument(role), method)(*arguments)
        if isinstance(value, complex):
            return value.real, value.imag
        return astuple(value) if isinstance(value, Part) else value
