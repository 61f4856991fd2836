"""Fills in a beam's set-up from a run of `identify`."""

import cmath
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from labctl.core.errors import InputError
from labctl.devices.constants import USUAL_PRESSURE

from .model import Beam
from .setup import BeamSetup

if TYPE_CHECKING:
    from labctl.storage import Run

WORST_MISFIT = 0.05


def with_twin(table: dict[str, Any], stated: BeamSetup, run: "Run") -> dict[str, Any]:
    """Return a set-up's table, with the beam that would have given the results of `run`."""
    found, bias = run.results, run.parameters.get("vdc", 0)
    if run.experiment != "identify" or run.status != "finished" or not bias:
        raise InputError(f"{run.path} is not a finished run of identify")
    if found["check_error"] > WORST_MISFIT:
        raise InputError(f"{run.path} failed its own check, so it is no twin of its device")
    pressure = stated.pressure or found["pressure"]
    try:
        model, travel_gain = matching_beam(found, bias, stated.model, stated.travel_gain)
        q, travel = model.q(pressure or USUAL_PRESSURE), found["largest_response"] / travel_gain
    except ArithmeticError:
        raise InputError(
            "a value of the set-up's model, or its travel_gain, is far too large or too small"
        ) from None
    # At resonance the travel lags the force by a right angle, and the force has the bias's sign.
    lead = cmath.phase(cmath.rect(math.copysign(1, bias), found["gain_phase"] + math.pi / 2))
    readout = {"gain": travel_gain, "phase": lead}
    readout |= {name: found[name] for name in ("noise", "feedthrough", "feedthrough_phase")}
    return table | {
        "pressure": pressure,
        "resonance": found["f0"],
        "q": q,
        "model": model.model_dump(exclude_unset=True),
        "simulation": readout | stated.simulation,
        "twin_travel": travel,
    }


def matching_beam(
    found: Mapping[str, Any], bias: float, geometry: Beam, travel_gain: float | None
) -> tuple[Beam, float]:
    """The beam with this f0, q, duffing and gain at this pressure, and its travel_gain."""
    gamma, q, bias = geometry.gamma, found["q"], abs(bias)
    if travel_gain:
        travel_per_volt = found["gain"] / travel_gain
        gamma = travel_per_volt / (2 * q * bias + 4 * travel_per_volt * bias**2)
    if (softening := 1 - 4 * gamma * bias**2) <= 0:
        raise InputError(f"the set-up's model would pull in at {bias:g} V, but the device did not")
    travel_gain = found["gain"] * softening / (2 * q * gamma * bias)
    q_scale = q / math.sqrt(softening) / geometry.q(found["pressure"] or USUAL_PRESSURE)
    stiffening = 8 / 3 * found["duffing"] * travel_gain**2 * softening / found["f0"]
    changes = {
        "youngs_modulus": geometry.youngs_modulus * geometry.gamma / gamma,
        "natural_frequency": found["f0"] / math.sqrt(softening),
        "cubic": stiffening + 8 * gamma * bias**2,
        "intrinsic_q": geometry.intrinsic_q * q_scale,
        "damping_pressure": geometry.damping_pressure * q_scale,
    }
    return geometry.model_copy(update=changes), travel_gain
