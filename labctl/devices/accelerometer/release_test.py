"""The accelerometer's release test as a bench sees it. It implements `labctl.uq.DeviceModel`.

A part has four variables, and the bench has four errors. Transients are in femtofarads.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from labctl.core.arrays import Flags, Floats

from .model import TARGET_UNITS, VARIABLES, Accelerometer, Parts, ReleaseTest, Tolerances

_FEMTO = 1e-15
# The equation is too stiff to integrate for a part that is this much faster than the nominal one.
_FASTEST = 30.0
# The three damping conditions of the paper's study, as multiples of the model's gas factor.
_GAS_FACTORS = {"A": 1.0, "B": 1.6, "C": 2.2}


@dataclass
class ReleaseModel:
    design: Accelerometer
    test: ReleaseTest
    noise: float
    errors: tuple[float, ...] = (0, 0, 0, 0)
    """The bench's errors in gain, offset, drive and delay, as far as they are known."""
    tolerances: tuple[float, ...] = (0, 0, 0, 0)
    hum: float = 0.0

    name = "accelerometer"
    target_units = TARGET_UNITS
    factors = frozenset({"gas_factor"})

    def __post_init__(self) -> None:
        self.shape = len(self.test.segments), self.test.samples
        self.rate, self.volts = self.test.rate, self.test.volts
        self.constants = self.design.constants()
        values, names = vars(self.design), Tolerances.model_fields
        self.part_variables = {name: (values[name], values[f"{name}_spread"]) for name in VARIABLES}
        errors = zip(self.errors, self.tolerances, strict=True)
        self.bench_errors = dict(zip(names, errors, strict=True))

    def transients(self, parts: Floats, errors: Floats) -> Floats:
        from .integrator import release_transients

        gain, offset, drive, delay = errors.T[..., np.newaxis]
        found = release_transients(Parts(self.design, *parts.T), self.test, 1 + drive[:, 0])
        found *= (1 + gain) / _FEMTO
        if delay.any():
            derivative = np.asarray(np.gradient(found.reshape(-1, *self.shape), axis=2))
            derivative[..., 0] = 0
            found -= self.rate * delay * derivative.reshape(found.shape)
        found += offset
        return found

    def targets(self, parts: Floats) -> Floats:
        return Parts(self.design, *parts.T).targets()

    def is_valid(self, parts: Floats) -> Flags:
        # The first row is the nominal part.
        every = Parts(self.design, *np.vstack([self.design.means, parts]).T)
        rates = np.array([every.drag, every.stiffness]) / every.mass
        is_slow = (rates < _FASTEST * rates[:, :1]).all(axis=0)
        return np.asarray(every.possible() & is_slow & (np.abs(every.offset) < 0.4 * every.gap))[1:]

    def description(self) -> dict[str, Any]:
        return asdict(self) | {"design": self.design.model_dump()}

    @classmethod
    def from_description(cls, stored: Mapping[str, Any]) -> Self:
        design, test = Accelerometer.parse(stored["design"]), ReleaseTest(**stored["test"])
        errors, tolerances = tuple(stored["errors"]), tuple(stored["tolerances"])
        return cls(design, test, stored["noise"], errors, tolerances, stored["hum"])

    def damping_conditions(self) -> dict[str, Self]:
        """Return the model under each damping condition, beginning with its own."""
        gas = {name: factor * self.design.gas_factor for name, factor in _GAS_FACTORS.items()}
        return {
            name: replace(self, design=self.design.model_copy(update={"gas_factor": factor}))
            for name, factor in gas.items()
        }
