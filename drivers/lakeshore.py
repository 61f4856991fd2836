"""Lake Shore 335 and 336 temperature controllers."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from labctl.core.units import Unit

from .links import SerialBackend

_RANGES = ("off", "low", "medium", "high")
_ERRORS = 4 | 16 | 32
_CLOSED_LOOP = 1
# The zero of an input's preferred unit, in kelvin.
_ZEROS = {1: 0.0, 2: 273.15}
# So that a run at the set-up's limit does not set off the cut-out.
_CUT_OUT_MARGIN = 2.0


class LakeShore(SerialBackend):
    class Options(SerialBackend.Options):
        input: Annotated[str, StringConstraints(to_upper=True, pattern="^[A-Da-d]$")] = "A"
        output: int = Field(1, ge=1, le=2)
        heater_range: Literal["low", "medium", "high"]
        ramp: Annotated[float, Unit("K/s")] | None = Field(None, ge=0.1 / 60, le=100 / 60)
        """The ramp rate of the set point, such as "5 K/min". By default the set point steps."""

    title = "Lake Shore"
    model = r"MODEL\s*33[56]"
    identity_query = "*CLS;*IDN?"
    framing = {"baudrate": 57600, "bytesize": 7, "parity": "O"}  # noqa: RUF012
    command_ending = "\n"
    rest = 0.05
    _heating = False

    def settings(self) -> dict[str, object]:
        names = dict.fromkeys(("SETP", "RANGE", "RAMP", "OUTMODE", "PID"), self.options.output)
        names |= dict.fromkeys(("INTYPE", "INCRV", "FILTER"), self.options.input)
        answers = self._exchange(*(f"{name}? {which}" for name, which in names.items()))
        return dict(zip(map(str.lower, names), answers, strict=True))

    def reach(self) -> dict[str, tuple[float, float]]:
        """A cut-out is never raised, since it may be the lab's own."""
        cut_out = self.link.number(*self._exchange(f"TLIMIT? {self.options.input}"))
        return {"temperature": (0.0, cut_out - _CUT_OUT_MARGIN / 2)} if cut_out else {}

    def live_output(self) -> str:
        ranges = map(self.link.number, self._exchange(*(f"RANGE? {n}" for n in self._outputs())))
        return " and ".join(f"heater {n}" for n, on in enumerate(ranges, 1) if on)

    def temperature(self) -> float:
        """A faulty sensor reads 0 K, so its status is asked too."""
        sensor = self.options.input
        kelvin, status = map(
            self.link.number, self._exchange(f"KRDG? {sensor}", f"RDGST? {sensor}")
        )
        if status:
            raise self.failure(f"input {sensor} has no valid reading (status {status:g})")
        if kelvin <= 0:
            raise self.failure(f"input {sensor} reads 0 K. Choose its sensor's curve on the panel.")
        return kelvin

    def set_ceiling(self, highest: float) -> None:
        sensor, cut_out = self.options.input, highest + _CUT_OUT_MARGIN
        if not 0 < self.link.number(*self._exchange(f"TLIMIT? {sensor}")) <= cut_out:
            (found,) = self._exchange(f"TLIMIT {sensor},{cut_out:.2f}", f"TLIMIT? {sensor}")
            self.confirm("cut-out", found, cut_out, 1.0)

    def set_temperature(self, kelvin: float) -> None:
        loop, ramp = self.options.output, self.options.ramp
        zero = self._zero_of_set_point()
        # A loop without a valid reading must not heat.
        present = self.temperature()
        # A ramp would start at the old set point, so that is first moved to where the sample is.
        start = (present if ramp else kelvin) - zero
        # The manual output is added to that of the loop.
        manual, found = self._exchange(
            f"MOUT {loop},0;RAMP {loop},0,1;SETP {loop},{start:.3f}", f"MOUT? {loop};SETP? {loop}"
        )
        self.confirm("manual output", manual, 0)
        self.confirm("set point", found, start, 0.011)
        if ramp:
            (found,) = self._exchange(f"RAMP {loop},1,{60 * ramp:.1f}", f"RAMP? {loop}")
            self.confirm("ramp", found.rpartition(",")[2], 60 * ramp, 0.051)
            self._exchange(f"SETP {loop},{kelvin - zero:.3f}")
        power = _RANGES.index(self.options.heater_range)
        (found,) = self._exchange(f"RANGE {loop},{power}", f"RANGE? {loop}")
        self._heating = True
        self.confirm("heater range", found, power)

    def fault(self) -> str:
        if not self._heating:
            return ""
        loop = self.options.output
        status, power = map(self.link.number, self._exchange(f"HTRST? {loop}", f"RANGE? {loop}"))
        if status:
            return f"the heater is {'open' if status == 1 else 'shorted'}"
        return "" if power else "the heater has cut out"

    def make_safe(self) -> None:
        self._heating = False
        self.link.send(";".join(f"RANGE {n},0" for n in self._outputs()))
        if live := self.live_output():
            raise self.failure(f"{live} stays on")

    def _outputs(self) -> range:
        return range(1, 5 if "336" in self.identity().split(",")[1] else 3)

    def _zero_of_set_point(self) -> float:
        """The set point is in the preferred unit of the loop's input."""
        loop, sensor, link = self.options.output, self.options.input, self.link
        mode, kind = self._exchange(f"OUTMODE? {loop}", f"INTYPE? {sensor}")
        wiring = [link.number(field) for field in link.fields(mode, ",", 3)[:2]]
        if wiring != [_CLOSED_LOOP, 1 + "ABCD".index(sensor)]:
            raise self.failure(f"set output {loop} to closed loop on input {sensor}, on its panel")
        if (zero := _ZEROS.get(int(link.number(kind.rpartition(",")[2])))) is None:
            raise self.failure(f"set the preferred unit of input {sensor} to kelvin, on its panel")
        return zero

    def _exchange(self, *parts: str) -> list[str]:
        message = ";".join(parts)
        with self.link.lock:
            reply = self.link.ask(f"{message};*ESR?")
            answers = self.link.fields(reply, ";", message.count("?") + 1)
            if int(self.link.number(answers.pop())) & _ERRORS:
                raise self.failure(f"it rejected {message}")
        return answers
