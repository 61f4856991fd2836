"""A bias source or generator that understands just the commands that its bench file gives.

It lets a lab rehearse its bench. It cannot show that the real model understands them too.
"""

import re

from .emulator import Emulator

_PEAK_VOLTS = {"Vpp": 0.5, "Vrms": 2**0.5, "Vpeak": 1.0}


class GenericScpi(Emulator):
    def power_up(self) -> None:
        names = ("voltage", "frequency", "amplitude", "offset")
        self._values = {name: 0.0 for name in names if self.options.get(f"set_{name}")}
        self._on, self._shown = False, 0.0

    def answer(self, message: str) -> str | None:
        options = self.options
        if message in (options["output_on"], options["output_off"]):
            self._on = message == options["output_on"]
        replies = {"*IDN?": f"EMULATED,{options['model']}", options["get_error"]: '0,"No error"'}
        replies |= options["expect"]
        replies[options["get_output"]] = str(int(self._on))
        for name in self._values:
            pattern = re.escape(options[f"set_{name}"]).replace(r"\{value\}", r"([-+.\de]+)")
            if found := re.fullmatch(pattern, message):
                self._values[name] = float(found[1])
            replies[options[f"get_{name}"]] = repr(self._values[name])
        self._show()
        return replies.get(message)

    def _show(self) -> None:
        values, sine = self._values, self.world.sine
        if "voltage" in values:
            level = self.world.bias_source = values["voltage"] * self._on
        else:
            level = values["amplitude"] * _PEAK_VOLTS[self.options["amplitude_unit"]] * self._on
            sine.frequency, sine.amplitude = values["frequency"] or sine.frequency, level or None
        if level != self._shown:
            self._shown = level
            self.report(level)
