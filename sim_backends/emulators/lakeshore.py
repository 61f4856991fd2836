"""Lake Shore 336, with one input and one heater on the device's chuck."""

import math

from labctl.devices.constants import ROOM_TEMPERATURE

from .emulator import Emulator

_INPUTS = "ABCD"
_EXECUTION_ERROR, _COMMAND_ERROR, _POWER_ON = 16, 32, 128
_ZEROS = {1: 0.0, 2: 273.15, 3: 0.0}
# How far a manual output pushes a loop that has no integral term.
_KELVIN_PER_PERCENT = 0.2


class LakeShore336(Emulator):
    reply_ending = "\r\n"
    troubles = ("already_on", "no_sensor", "open_heater", "runaway", "misconfigured")

    def power_up(self) -> None:
        self._input = self.options["input"]
        self._output = str(self.options["output"])
        self._events, self._sensor_status, self._runaway = _POWER_ON, 0, False
        self._ticked = self.world.now()
        # Each setting's fields, for each output or input.
        self.settings: dict[str, dict[str, list[float]]] = {
            "SETP": {n: [0.0] for n in "1234"},
            "RANGE": {n: [0] for n in "1234"},
            "RAMP": {n: [0, 0.0] for n in "1234"},
            "OUTMODE": {n: [1, 1 + _INPUTS.index(self._input), 0] for n in "1234"},
            "PID": {n: [50.0, 20.0, 0.0] for n in "1234"},
            "HTRST": {n: [0] for n in "1234"},
            "MOUT": {n: [0.0] for n in "1234"},
            "INCRV": {name: [2] for name in _INPUTS},
            "FILTER": {name: [0, 8, 10] for name in _INPUTS},
            "TLIMIT": {name: [0.0] for name in _INPUTS},
            "INTYPE": {name: [1, 0, 0, 0, 1] for name in _INPUTS},
        }
        self._moving_set_point = 0.0

    def already_on(self) -> None:
        self.answer(f"SETP {self._output},300;RANGE {self._output},1")

    def misconfigured(self) -> None:
        self.answer(f"MOUT {self._output},60;INTYPE {self._input},1,0,0,0,2")
        self.answer(f"SETP {self._output},200;RAMP {self._output},1,0.1")

    def no_sensor(self) -> None:
        self._sensor_status = 128

    def open_heater(self) -> None:
        self.settings["HTRST"][self._output] = [1]

    def runaway(self) -> None:
        """Something else heats the chuck."""
        self._runaway = True

    def tick(self) -> None:
        elapsed, self._ticked = self.world.now() - self._ticked, self.world.now()
        mine = {name: table.get(self._output, []) for name, table in self.settings.items()}
        on, rate = mine["RAMP"]
        reach = rate / 60 * elapsed if on and rate else math.inf
        self._moving_set_point += max(-reach, min(mine["SETP"][0] - self._moving_set_point, reach))
        if 0 < self.settings["TLIMIT"][self._input][0] < self.world.around.temperature:
            self._execute("RANGE", [self._output, "0"])
        kelvin = self._moving_set_point + _ZEROS[int(self.settings["INTYPE"][self._input][4])]
        kelvin += _KELVIN_PER_PERCENT * mine["MOUT"][0]
        heats = self.settings["RANGE"][self._output][0] and not mine["HTRST"][0]
        # The chuck can also be cooled, down to freezing.
        target = max(kelvin, 273.15) if heats and mine["OUTMODE"][0] == 1 else ROOM_TEMPERATURE
        self.world.targets.temperature = 500.0 if self._runaway else target

    def answer(self, message: str) -> str | None:
        replies = []
        for part in filter(None, (part.strip(" :") for part in message[:255].upper().split(";"))):
            name, _, text = part.partition(" ")
            try:
                replies.append(self._execute(name, [field.strip() for field in text.split(",")]))
            except KeyError:
                self._events |= _COMMAND_ERROR
            except ValueError:
                self._events |= _EXECUTION_ERROR
            self.tick()
        return ";".join(reply for reply in replies if reply is not None) or None

    def _execute(self, name: str, fields: list[str]) -> str | None:
        which, *texts = fields
        status = self._sensor_status if which == self._input else 64
        match name:
            case "*IDN?":
                return "LSCI,MODEL336,EMULATED/EMULATED,1.0"
            case "*CLS":
                self._events = 0
            case "*ESR?":
                events, self._events = self._events, 0
                return f"{events:03}"
            case "KRDG?":
                is_valid = not status and self.settings["INCRV"][which][0]
                return f"{self.world.around.temperature if is_valid else 0:+08.3f}"
            case "RDGST?":
                return f"{status:03}"
            case "SETP?" if which == self._output:
                return f"{self._moving_set_point:+08.3f}"
            case "RAMPST?":
                return str(int(self._moving_set_point != self.settings["SETP"][which][0]))
            case _ if name.endswith("?"):
                return ",".join(f"{value:g}" for value in self.settings[name[:-1]][which])
            case _:
                self._store(name, which, [float(text) for text in texts])
        return None

    def _store(self, name: str, which: str, values: list[float]) -> None:
        old = self.settings[name][which]
        if len(values) != len(old) or (name == "RANGE" and values[0] not in range(4)):
            raise ValueError
        self.settings[name][which] = values
        if (name, which) == ("RANGE", self._output) and values != old:
            self.report(values[0])
