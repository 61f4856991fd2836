"""The accelerometer as a `Device`, with its own fast integrator."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from labctl.core.errors import InputError
from labctl.devices.device import MARGIN, Conditions, Device, LoadRun, Plan, Simulation, Travel

from .model import Accelerometer, Tolerances
from .setup import AccelerometerSetup, LotOptions

if TYPE_CHECKING:
    from labctl.storage import Run

# A calibration has measured the errors against these keys.
_WIRING = ("outputs", "input", "input_range", "drive_gain", "readout_gain", "sample_rate", "delay")
_worst_travel = lru_cache(maxsize=256)(Accelerometer.worst_travel)


class AccelerometerDevice(Device[AccelerometerSetup]):
    Constants: Any = Accelerometer
    SimulationOptions: Any = LotOptions
    setup_class = AccelerometerSetup

    def simulate(self, options: LotOptions) -> Simulation:
        from .simulation import SimulatedAccelerometer

        return SimulatedAccelerometer(self.setup, options)

    def predict_travel(
        self, plan: Plan, start: Conditions, drive_scale: float, ringing: float
    ) -> Travel:
        """The travel is a bound for any waveform, so no earlier drive matters."""

        def peak_voltages() -> Iterator[float]:
            bias = 0.0
            for action in filter(None, plan()):
                bias = abs(action.targets.get("bias", bias))
                yield bias + action.peak * MARGIN * drive_scale

        return Travel(_worst_travel(self.setup.model, max(peak_voltages(), default=0.0)), 0.0)

    def check_real_setup(self, is_read: bool) -> list[str]:
        """It needs no trip level, because an overload rejects only one part of a lot."""
        return []

    @classmethod
    def with_named_runs(cls, table: dict[str, Any], load_run: LoadRun, key: str) -> dict[str, Any]:
        if not isinstance(table.get("calibration"), str):
            return table
        now = AccelerometerSetup.parse(
            table | {"device": "accelerometer", "calibration": None}, key
        )
        try:
            return table | {"calibration": _calibration(load_run(table["calibration"]), now)}
        except InputError as error:
            raise InputError(fields={f"{key}.calibration": str(error)}) from None


def _calibration(run: "Run", now: AccelerometerSetup) -> dict[str, Any]:
    if run.experiment != "calibrate-readout" or run.status != "finished":
        raise InputError(f"{run.path} is not a finished run of calibrate-readout")
    then = AccelerometerSetup.parse(run.setup_values)
    if changed := [key for key in _WIRING if getattr(then, key) != getattr(now, key)]:
        raise InputError(f"calibrate again, since these have changed: {', '.join(changed)}")
    return {
        "errors": {name: run.results[name] for name in Tolerances.model_fields},
        "tolerances": {name: run.results[f"{name}_tolerance"] for name in Tolerances.model_fields},
        "noise": run.results["noise"],
        "hum": run.results["hum"],
    }
