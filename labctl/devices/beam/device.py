"""The beam as a `Device`, with its own fast integrators."""

from typing import Any

from labctl.core.errors import InputError
from labctl.devices.device import Conditions, Device, LoadRun, Plan, Simulation, Travel
from labctl.devices.setup import KnownDevice, Setup

from .model import Beam
from .setup import BeamSetup, ReadoutOptions
from .twin import with_twin


class BeamDevice(Device[BeamSetup]):
    Constants: Any = Beam
    SimulationOptions: Any = ReadoutOptions
    setup_class = BeamSetup
    group = "Resonators"
    is_resonator = True

    def simulate(self, options: ReadoutOptions) -> Simulation:
        from .simulation import SimulatedBeam

        return SimulatedBeam(self.setup, options)

    def predict_travel(
        self, plan: Plan, start: Conditions, drive_scale: float, ringing: float
    ) -> Travel:
        from .travel import worst_travel

        return worst_travel(self.setup, plan, start, drive_scale, ringing)

    def ringing_after(self, ringing: float, seconds: float, conditions: Conditions) -> float:
        from .travel import operating_point
        from .worst_case_states import decayed

        return decayed(ringing, seconds, operating_point(self.setup, conditions))

    def check_real_setup(self, is_read: bool) -> list[str]:
        setup = self.setup
        if setup.has_own_model and not 0.5 < setup.resonance / setup.model.natural_frequency < 1.02:
            raise ValueError(
                "does not resonate near its resonance: state its natural_frequency, or a twin"
            )
        return super().check_real_setup(is_read)

    def with_knowledge(self, known: KnownDevice, load_run: LoadRun) -> Setup:
        setup = self.setup
        if not (known.twin or known.nominal_f0 or known.nominal_q):
            return setup
        table: dict[str, Any] = setup.model_dump(exclude_unset=True)
        if known.twin:
            table = self.with_named_runs(table | {"twin": str(known.twin.absolute())}, load_run, "")
            # The simulated device is the bench file's, whatever is believed of it.
            table["simulation"] = setup.simulation
        if known.nominal_f0:
            # A model that resonates elsewhere would see no danger in any drive.
            model = table.get("model", {})
            shift = known.nominal_f0 / table["resonance"]
            natural = model.get("natural_frequency", setup.model.natural_frequency)
            table["model"] = model | {"natural_frequency": natural * shift}
        nominal = {"resonance": known.nominal_f0, "q": known.nominal_q}
        return BeamSetup.parse(table | {name: value for name, value in nominal.items() if value})

    def nominal_q(self, q: float, conditions: Conditions) -> float:
        model, usual = self.setup.model, self.setup.pressure
        return q * model.q(usual) / model.q(conditions.get("pressure", usual)) if usual else q

    @classmethod
    def with_named_runs(cls, table: dict[str, Any], load_run: LoadRun, key: str) -> dict[str, Any]:
        if not table.get("twin"):
            return table
        # The run gives the resonance and the Q, and all else is checked before it is used.
        stated = BeamSetup.parse(table | {"device": "beam", "resonance": 1, "q": 1}, key)
        try:
            return with_twin(table, stated, load_run(str(stated.twin)))
        except InputError as error:
            raise InputError(fields={f"{key}.twin".lstrip("."): str(error)}) from None
