"""The extension point for a kind of device."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from pydantic import Field, PlainValidator, SerializeAsAny

from labctl.core.arrays import Floats
from labctl.core.errors import InputError
from labctl.core.parameters import Declared
from labctl.core.plugins import load_plugin, plugins
from labctl.core.recorded import Part
from labctl.core.steps import Action
from labctl.core.units import Volts

from .setup import KnownDevice, Setup

if TYPE_CHECKING:
    from labctl.storage import Run

DEFAULT_DEVICE = "beam"
# Pull-in is a cliff, so the guard drives a model this much harder than the plan asks.
MARGIN = 1.05

Conditions = Mapping[str, float]
"""The values of channels, by name."""
Plan = Callable[[], Iterable[Action | None]]
"""None marks a place where a pause may let the device come to rest."""
LoadRun = Callable[[str | Path], "Run"]
_Setup = TypeVar("_Setup", bound=Setup)


class Travel(NamedTuple):
    """Both numbers are shares of the gap."""

    peak: float
    """The largest travel. A plan that is stopped on the way may leave this much ringing."""
    ringing: float
    """The largest amplitude that the plan may leave behind at its end."""


class Simulation(Protocol):
    """A simulated device with its readout."""

    noise: float
    """The readout's noise, in volts rms for each sample."""

    def respond(self, volts: Floats, rate: float, conditions: Conditions) -> Floats:
        """Return the noise-free readout at each sample. `volts` has a row for each output."""

    def memory(self, conditions: Conditions) -> float:
        """Return the time after which the device has forgotten its past."""

    def load(self, index: int, rng: np.random.Generator) -> Part:
        """Replace the device by this part of its lot."""


class Device(Generic[_Setup]):
    """A kind of device, registered under its name in the entry-point group `labctl.devices`.

    The simulator, the pull-in guard and the bench file know a device only through this class.
    `EquationDevice` derives all of it from an equation. The built-in devices have faster methods.

    Parameters
    ----------
    setup : Setup
        The set-up in which the device is wired. Its `model` holds the constants.
    stepped : collection of str
        The channels that jump to their targets without a ramp, which makes a device overshoot.

    Examples
    --------
    >>> from labctl.devices.device import find_device
    >>> issubclass(find_device("beam"), labctl.Device)
    True
    """

    class Constants(Declared):
        """The keys of a set-up's `model`."""

    class SimulationOptions(Declared):
        """The keys of a set-up's `simulation`."""

        noise: Volts = Field(1e-3, ge=0)

    setup_class: ClassVar[type[Setup]] = Setup
    group: ClassVar[str] = ""
    """The heading under which the window lists its experiments. By default it is its name."""
    is_resonator: ClassVar[bool] = False
    """Whether its runs take the options `nominal_f0`, `nominal_q` and `twin`."""

    def __init__(self, setup: _Setup, stepped: Collection[str] = ()) -> None:
        self.setup, self.stepped = setup, stepped

    def simulate(self, options: Any) -> Simulation:
        """Build the simulated device. `options` are its `SimulationOptions`."""
        raise NotImplementedError

    def predict_travel(
        self, plan: Plan, start: Conditions, drive_scale: float, ringing: float
    ) -> Travel:
        """Predict the travel with the plan's drives scaled, and with `MARGIN` on top of that.

        The device may start with any amplitude up to `ringing`, at any phase. It may stop at the
        first travel beyond the set-up's limit.
        """
        raise NotImplementedError

    def ringing_after(self, ringing: float, seconds: float, conditions: Conditions) -> float:
        """Return what is left of an amplitude after a time without drive."""
        return 0.0

    def check_real_setup(self, is_read: bool) -> list[str]:
        """Return the keys that the set-up lacks on a real bench, or raise ValueError."""
        is_unwatched = is_read and self.setup.trip_level == np.inf
        return ["limits.response"] if is_unwatched else []

    def with_knowledge(self, known: KnownDevice, load_run: LoadRun) -> Setup:
        """Return the set-up with what a run's options say of the device. Limits and wiring stay."""
        if given := [name for name, value in known if value and name in KnownDevice.model_fields]:
            raise InputError(fields=dict.fromkeys(given, "only a resonator's set-up takes this"))
        return self.setup

    def nominal_q(self, q: float, conditions: Conditions) -> float:
        """Convert a Q that was measured in these conditions to the set-up's usual ones."""
        return q

    @classmethod
    def with_named_runs(cls, table: dict[str, Any], load_run: LoadRun, key: str) -> dict[str, Any]:
        """Fill in the table of a set-up from the runs that it names. `key` is for messages."""
        return table


def find_device(name: str) -> type[Device[Any]]:
    kind: type[Device[Any]] = load_plugin("devices", name)
    return kind


def device_of(setup: Setup, stepped: Collection[str] = ()) -> Device[Any]:
    return find_device(setup.device)(setup, stepped)


def check_measured(run: "Run", key: str = "") -> None:
    """A real bench takes facts about its device and its readout only from a real run."""
    if run.simulated:
        reason = (
            f"{run.path} is simulated, so it says nothing about a real bench. "
            f"Run {run.experiment} on this bench, and use that run"
        )
        raise InputError(fields={key: reason}) if key else InputError(reason)


def _validate_for_its_device(table: object) -> Setup:
    if isinstance(table, Setup):
        return table
    name = str(table.get("device")).lower() if isinstance(table, dict) else ""
    if not isinstance(table, dict) or name not in plugins("devices"):
        known = ", ".join(sorted(plugins("devices")))
        raise ValueError(f"its `device` must be one of {known}, not {name!r:.60}")
    return find_device(name).setup_class.model_validate(table | {"device": name})


SetupOfAnyDevice = Annotated[SerializeAsAny[Setup], PlainValidator(_validate_for_its_device)]


def parse_setup(values: dict[str, Any]) -> Setup:
    """Rebuild a set-up from what its `model_dump` gave."""
    return find_device(str(values.get("device"))).setup_class.parse(values, "setup")
