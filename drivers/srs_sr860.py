"""SRS SR860 and SR865A lock-ins, locked to the generator's Sync.

The internal reference is not used: it rounds to six digits, which is 1 Hz at 190 kHz.
"""

import math
from typing import Literal, get_args

from .links import VisaBackend

_TIME_CONSTANTS = [(1, 3)[n % 2] * 10.0 ** (n // 2 - 6) for n in range(22)]
# Of the plain 24 dB/oct filter, to settle within 0.1%.
_TIME_CONSTANTS_TO_SETTLE = 13.1
Range = Literal["1 V", "300 mV", "100 mV", "30 mV", "10 mV"]
_UNLOCKED, _OVERLOADED = 1 << 3, 1 << 4
_REJECTED = 1 << 4 | 1 << 5
_LOCKING_TIME = 0.05
_TRIES = 10
_X, _Y = 0, 1
# In a time constant, for a ripple at twice the frequency of under 0.1%.
_FEWEST_CYCLES = 0.45


class SR860(VisaBackend):
    class Options(VisaBackend.Options):
        input_range: Range = "1 V"
        input: Literal["a", "a-b"] = "a"

    title = "SR860"
    if_wrong_model = "An SR830 stops at 102 kHz, and has other commands."
    model = r",\s*SR86[05]"
    identity_query = "*CLS;*IDN?"
    _settling_time = _time_constant = 0.0

    def reach(self) -> dict[str, tuple[float, float]]:
        return {"frequency": (1e-3, 500e3 if "SR860" in self.identity() else 4e6)}

    def settings(self) -> dict[str, object]:
        names = ("RSRC", "IGND", "IRNG", "OFLT", "OFSL", "PHAS", "SLVL", "SOFF")
        return {name.lower(): self.link.ask(f"{name}?") for name in names}

    def live_output(self) -> str:
        if self.link.ask_number("SCNENBL?"):
            return "a scan, which can raise its sine output"
        sine, offset = self.link.ask_number("SLVL?"), self.link.ask_number("SOFF?")
        return f"a sine of {sine:g} Vrms on {offset:g} V" if sine > 1e-8 or offset else ""

    def set_settling_time(self, seconds: float) -> None:
        fitting = sum(tau * _TIME_CONSTANTS_TO_SETTLE <= seconds for tau in _TIME_CONSTANTS)
        if not fitting:
            raise self.failure(f"no filter settles within {seconds:g} s")
        self._settling_time, self._time_constant = seconds, _TIME_CONSTANTS[fitting - 1]
        self._set(RSRC=1, RTRG=1, REFZ=1, HARM=1, PHAS=0, IVMD=0, ICPL=0)
        self._set(
            ISRC=self.options.input == "a-b", IRNG=get_args(Range).index(self.options.input_range)
        )
        # Offsets, ratios and expansion are for the display, but the first two reach SNAP? too.
        for output in _X, _Y:
            self._set(output, COFA=0, CRAT=0, CEXP=0)
        self._set(ADVFILT=0, SYNC=0, OFSL=3, OFLT=fitting - 1)

    def response(self, frequency: float) -> complex:
        """LIAS? latches, so a reading is taken only if all was well since the last look."""
        if self._time_constant * frequency < _FEWEST_CYCLES:
            raise self.failure(f"at {frequency:g} Hz its filter would ripple: lengthen the dwell")
        for _ in range(_TRIES):
            with self.link.lock:
                x, y = map(self.link.number, self.link.fields(self.link.ask("SNAP? 0,1"), ",", 2))
                trouble = _trouble(self.link.ask_number("LIAS?"))
                reference = self.link.ask_number("FREQEXT?")
            if not trouble and math.isclose(reference, frequency, rel_tol=1e-4):
                return math.sqrt(2) * complex(x, y)
            if trouble & _OVERLOADED and (overload := self.fault()):
                raise self.failure(overload)
            self._wait(max(self._settling_time, _LOCKING_TIME))
        raise self.failure("it does not lock to the generator. Wire Sync to its Ref In.")

    def fault(self) -> str:
        if self._settling_time and _trouble(self.link.ask_number("CUROVLDSTAT?")) & _OVERLOADED:
            return "the lock-in's input is overloaded: raise its input_range, or lower the gain"
        return ""

    def make_safe(self) -> None:
        """Its sine output has no switch, and a scan would raise it again."""
        self._settling_time = 0.0
        self.link.send("SCNENBL 0;SLVL 0;SOFF 0;IRNG 0")
        if live := self.live_output():
            raise self.failure(f"it still gives {live}")

    def _wait(self, seconds: float) -> None:
        """Wait, and send a query each second, because a stop takes effect at a query."""
        for _ in range(steps := math.ceil(seconds)):
            self.station.clock.sleep(seconds / steps)
            self.link.ask("ERRS?")

    def _set(self, output: int | None = None, **settings: int) -> None:
        """`output` is for the settings that X, Y and R each have."""
        before, which = ("", "") if output is None else (f"{output},", f" {output}")
        message = ";".join(f"{name} {before}{value:d}" for name, value in settings.items())
        with self.link.lock:
            if int(self.link.ask_number(f"*CLS;{message};*ESR?")) & _REJECTED:
                raise self.failure(f"it rejected {message}")
            for name, value in settings.items():
                self.confirm(name, self.link.ask(f"{name}?{which}"), value)


def _trouble(status: float) -> int:
    return int(status) & (_UNLOCKED | _OVERLOADED)
