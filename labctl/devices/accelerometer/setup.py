"""Fills in an accelerometer's set-up from a run of `calibrate-readout`."""

from pathlib import Path
from typing import Any

from labctl.core.errors import InputError
from labctl.core.paths import user_path
from .model import Tolerances


# The errors were measured against these.
_WIRING = ("outputs", "input", "input_range", "drive_gain", "readout_gain", "sample_rate", "delay")


def with_calibration(table: dict[str, Any], folder: Path, within: str) -> dict[str, Any]:
    from labctl.storage import load

    now = AccelerometerSetup.parse(table | {"device": "accelerometer", "calibration": None}, within)
    try:
        run = load(folder / user_path(table["calibration"]))
        if run.experiment != "calibrate-readout" or run.status != "finished":
            raise InputError(f"{run.path} is not a finished run of calibrate-readout")
        then = AccelerometerSetup.parse(run.setup_values)
        if changed := [key for key in _WIRING if getattr(then, key) != getattr(now, key)]:
            raise InputError(f"calibrate again, since these have changed: {', '.join(changed)}")
    except InputError as error:
        raise InputError(fields={f"{within}.calibration": str(error)}) from None
    found = {
        "errors": {name: run.results[name] for name in Tolerances.model_fields},
        "tolerances": {name: run.results[f"{name}_tolerance"] for name in Tolerances.model_fields},
        "noise": run.results["noise"],
        "hum": run.results["hum"],
    }
    return table | {"calibration": found}
