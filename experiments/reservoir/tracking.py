"""Compares the device and its operating point with those of training, and follows a drift."""

import math
from functools import partial

from labctl import Recording, Run
from labctl.bench import Setup
from labctl.core.units import format_quantity
from labctl.reservoir import Settings

from .playing import Player
from .saved import Device

# The reference beam drifts by this share in 10 K.
_LARGEST_DRIFT = 3e-4
_Q_TOLERANCE, _GAIN_TOLERANCE, _PHASE_TOLERANCE = 0.1, 0.05, 0.2
_UNITS = {"vac": "V", "vdc": "V", "frequency": "Hz", "pressure": "Pa"}


class Tracker:
    def __init__(self, trained: Device, player: Player, follows: bool) -> None:
        self._trained, self._player, self._follows = trained, player, follows
        self._shift, self._found = 0.0, dict[str, str]()

    @property
    def warnings(self) -> list[str]:
        return list(self._found.values())

    def check(self, recording: Recording) -> float:
        """Play a chirp. Returns by how much to shift the carrier."""
        (unit,) = recording.stage(partial(list, [self._player.probe(self._shift)]))
        now, then = self._player.device(unit, self._shift), self._trained
        drift = now.f0 - then.f0
        if self._follows and abs(drift - self._shift) > 3 * math.hypot(now.f0_error, then.f0_error):
            self._shift = round(drift, 1)
        tolerance = _LARGEST_DRIFT * then.f0 if self._follows else 0.05 * then.f0 / then.q
        force = now.gain / now.q / (then.gain / then.q) - 1
        doubt = 3 * math.hypot(now.q_error / now.q, then.q_error / then.q)
        turn = math.remainder(now.gain_phase - then.gain_phase, math.tau)
        differences = {
            "none": (math.isnan(now.f0), "no resonance shows near the carrier"),
            "f0": (abs(drift) > tolerance, f"f0 has moved by {format_quantity(drift, 'Hz', 3)}"),
            "q": (
                abs(now.q / then.q - 1) > _Q_TOLERANCE + doubt,
                f"Q is {now.q:.0f}, not {then.q:.0f}",
            ),
            "gain": (abs(force) > _GAIN_TOLERANCE + doubt, f"its gain differs by {force:+.0%}"),
            "phase": (
                abs(turn) > _PHASE_TOLERANCE + doubt,
                f"its phase differs by {math.degrees(turn):.0f}°",
            ),
        }
        for key, (differs, text) in differences.items():
            if differs and key not in self._found:
                self._found[key] = f"The device is not as in training: {text}."
                recording.say(self._found[key])
        return self._shift


def changed_settings(then: Settings, now: Settings, run: Run, setup: Setup) -> list[str]:
    pairs = {name: (getattr(then, name), getattr(now, name), unit) for name, unit in _UNITS.items()}
    pairs["sample_rate"] = run.setup_values["sample_rate"], setup.sample_rate, "Hz"
    return [
        f"{name} is {format_quantity(new, unit)}, but was {format_quantity(old, unit)} in training."
        for name, (old, new, unit) in pairs.items()
        if abs(new - old) > 0
    ]
