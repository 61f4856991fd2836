"""Fills in a beam's set-up from a run of `identify`."""

import cmath
import math
from pathlib import Path
from typing import Any

from labctl.core.errors import InputError
from labctl.core.units import parse_quantity
from labctl.physics import Beam

# What the simulated chamber holds until a run sets it.
_USUAL_PRESSURE = 100.0


def with_twin(table: dict[str, Any], folder: Path, within: str) -> dict[str, Any]:
    """The beam that would have given the run, with the geometry of any `model` that is stated."""
    from labctl.storage import load

    try:
        run = load(folder / str(table["twin"]))
    except InputError as error:
        raise InputError(fields={f"{within}.twin": str(error)}) from None
    found, bias = run.results, abs(run.parameters.get("vdc", 0))
    if run.experiment != "identify" or run.status != "finished" or not bias:
        raise InputError(fields={f"{within}.twin": f"{run.path} is not a finished run of identify"})
    geometry = Beam.parse(table.get("model", {}), f"{within}.model")
    gamma, q = geometry.gamma, found["q"]
    if calibrated := table.get("travel_gain"):
        travel_per_volt = found["gain"] / parse_quantity(str(calibrated), "V")
        gamma = travel_per_volt / (2 * q * bias + 4 * travel_per_volt * bias**2)
    if (softening := 1 - 4 * gamma * bias**2) <= 0:
        raise InputError(
            fields={f"{within}.model": "this geometry would pull in at the twin's bias"}
        )
    travel_gain = found["gain"] * softening / (2 * q * gamma * bias)
    q_scale = q / math.sqrt(softening) / geometry.q(found["pressure"] or _USUAL_PRESSURE)
    model = geometry.model_dump() | {
        "youngs_modulus": geometry.youngs_modulus * geometry.gamma / gamma,
        "natural_frequency": found["f0"] / math.sqrt(softening),
        "cubic": 8 / 3 * found["duffing"] * travel_gain**2 * softening / found["f0"]
        + 8 * gamma * bias**2,
        "intrinsic_q": geometry.intrinsic_q * q_scale,
        "damping_pressure": geometry.damping_pressure * q_scale,
    }
    # At resonance the travel lags the force by a right angle, and the force has the bias's sign.
    lead = cmath.phase(
        1j * math.copysign(1, run.parameters["vdc"]) * cmath.rect(1, found["gain_phase"])
    )
    readout = {"gain": travel_gain, "phase": lead}
    readout |= {name: found[name] for name in ("noise", "feedthrough", "feedthrough_phase")}
    defaults = {
        "resonance": found["f0"],
        "q": q,
        "pressure": found["pressure"],
        "feedthrough": found["feedthrough"],
    }
    derived = {
        "model": model,
        "simulation": readout | table.get("simulation", {}),
        "twin_travel": found["largest_response"] / travel_gain,
    }
    return defaults | table | derived
