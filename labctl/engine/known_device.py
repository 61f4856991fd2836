"""A set-up, with what an earlier run has learned of its device. Limits and wiring stay."""

from pathlib import Path
from typing import Any

from labctl.bench import BeamSetup, BenchFile, Setup
from labctl.bench.origin import check_measured
from labctl.bench.setups import parse_setup
from labctl.bench.twin import with_twin
from labctl.core.errors import InputError

from .options import DeviceOptions


def informed(file: BenchFile, setup_name: str, known: DeviceOptions) -> Setup:
    setup = file.setups[setup_name]
    given = [name for name in DeviceOptions.model_fields if getattr(known, name)]
    if not given:
        return setup
    if not isinstance(setup, BeamSetup):
        raise InputError(fields=dict.fromkeys(given, "only a beam's set-up takes this"))
    table: dict[str, Any] = setup.model_dump(exclude_unset=True)
    if known.twin:
        try:
            table = with_twin(table | {"twin": str(known.twin.absolute())}, Path(), "")
        except InputError as error:
            raise InputError(fields={"twin": error.fields.get(".twin", str(error))}) from None
        if not file.simulated:
            check_measured(known.twin, "twin")
        # The simulated device is the bench file's, whatever is believed of it.
        table["simulation"] = setup.simulation
    if known.nominal_f0:
        # A model that resonates elsewhere would see no danger in any drive.
        model = table.get("model", {})
        shift = known.nominal_f0 / table["resonance"]
        natural = model.get("natural_frequency", setup.model.natural_frequency)
        table["model"] = model | {"natural_frequency": natural * shift}
    nominal = {"resonance": known.nominal_f0, "q": known.nominal_q}
    return parse_setup(table | {name: value for name, value in nominal.items() if value})
