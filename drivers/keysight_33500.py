"""Keysight 33500B and 33600A function generators. APPL is never sent: it switches the output on."""

from typing import Literal

from pydantic import Field

from .links import ScpiBackend

_MODES = ("AM", "FM", "PM", "FSK", "BPSK", "PWM", "SUM", "SWE", "BURS")


class Keysight33500(ScpiBackend):
    class Options(ScpiBackend.Options):
        channel: int = Field(1, ge=1, le=2)
        load: Literal["high-z", "50 ohm"] = "high-z"
        """What the output really drives. Set for 50 ohm, it would give an electrode double."""

    title = "Keysight 33500B"
    # The maker may read Agilent or Keysight.
    model = r",\s*33[56]\d\d[AB]\s*,"
    _playing = _prepared = False

    def connect(self) -> None:
        super().connect()
        self._number = self.link.fields(self.identity(), ",", 3)[1]
        self._channels = (1,) if int(self._number[4]) % 2 else (1, 2)
        if self.options.channel not in self._channels:
            raise self.failure(f"a {self._number} has only one channel")
        self._source, self._output = f":SOUR{self.options.channel}", f":OUTP{self.options.channel}"

    def reach(self) -> dict[str, tuple[float, float]]:
        highest = 10.0 if self.options.load == "high-z" else 5.0
        return {"amplitude": (highest / 1e4, highest), "frequency": (1e-6, 20e6)}

    def settings(self) -> dict[str, object]:
        queries = {"output": f"{self._output}?", "load": f"{self._output}:LOAD?"}
        for name in ("FUNC", "FREQ", "VOLT", "VOLT:UNIT", "VOLT:OFFS"):
            queries[name.lower()] = f"{self._source}:{name}?"
        return dict(zip(queries, self.exchange(*queries.values()), strict=True))

    def live_output(self) -> str:
        on = [f"channel {n}" for n in self._channels if self.link.ask_number(f":OUTP{n}?")]
        return " and ".join(on)

    def set_sine(self, frequency: float, amplitude: float) -> None:
        # It would clip a request that is too large, and so play at full output.
        for name, value in {"frequency": frequency, "amplitude": amplitude}.items():
            low, high = self.reach()[name]
            if value and not low <= value <= high:
                raise self.failure(f"its {name} reaches from {low:g} to {high:g}, not {value:g}")
        if not self._prepared or (self._playing and not amplitude):
            self._prepare()
        if not amplitude:
            # The lock-in still follows Sync.
            self.exchange(f"{self._source}:FREQ {frequency:.15g}")
            return
        source = self._source
        hertz, volts = self.exchange(
            f"{source}:FREQ {frequency:.15g};{source}:VOLT {2 * amplitude:.6e}",
            f"{source}:FREQ?;{source}:VOLT?",
        )
        self.confirm("frequency", hertz, frequency, 1e-6 + 1e-12 * frequency)
        self.confirm("amplitude in Vpp", volts, 2 * amplitude, 2e-3 * amplitude)
        switch_on = [] if self._playing else [f"{source}:VOLT:RANG:AUTO 0;{self._output} 1"]
        self._playing = True
        self.confirm("output", self.exchange(*switch_on, f"{self._output}?")[0], 1)

    def make_safe(self) -> None:
        self._switch_off()
        self.exchange(f"{self._source}:VOLT:OFFS 0;{self._source}:VOLT MIN")

    def _switch_off(self) -> None:
        self._playing = self._prepared = False
        self.link.send(";".join(f":OUTP{n} 0" for n in self._channels))
        for n in self._channels:
            self.confirm("output", self.link.ask(f":OUTP{n}?"), 0)

    def _prepare(self) -> None:
        """Undo whatever the last user left. The amplitude follows, since the load rescales it."""
        source, output = self._source, self._output
        # Both channels, since either may follow the other.
        self._switch_off()
        if len(self._channels) > 1:
            self.ensure(
                {f":SOUR{n}:TRAC": "OFF" for n in self._channels} | {f"{source}:COMB:FEED": "NONE"}
            )
            self.ensure({f"{source}:FREQ:COUP": 0, f"{source}:VOLT:COUP": 0})
        self.ensure({f"{source}:{mode}:STAT": 0 for mode in _MODES})
        # The unit goes before the load, because dBm conflicts with a high impedance.
        self.ensure(
            {f"{source}:FREQ:MODE": "CW", f"{source}:FUNC": "SIN", f"{source}:VOLT:UNIT": "VPP"}
        )
        (load,) = self.exchange(f"{output}:LOAD?")
        # Voltage limits, which are the lab's own, forbid any setting of the load.
        if not self._is_our_load(load):
            wanted = "INF" if self.options.load == "high-z" else "50"
            (load,) = self.exchange(f"{output}:LOAD {wanted};{output}:LOAD?")
        if not self._is_our_load(load):
            raise self.failure(f"it keeps the load {load}")
        self.ensure(
            {
                f"{source}:VOLT:OFFS": 0,
                f"{source}:VOLT:RANG:AUTO": 1,
                f"{source}:PHAS": 0,
                f"{output}:MODE": "NORM",
                f"{output}:POL": "NORM",
                f"{output}:SYNC:MODE": "NORM",
                f"{output}:SYNC:POL": "NORM",
                ":OUTP:SYNC": 1,
                ":OUTP:SYNC:SOUR": f"CH{self.options.channel}",
            }
        )
        self._prepared = True

    def _is_our_load(self, reply: str) -> bool:
        high = reply.upper().startswith("INF") or reply.upper().endswith("E+37")
        return high if self.options.load == "high-z" else not high and self.link.number(reply) == 50
