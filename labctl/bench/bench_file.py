"""The bench file binds roles to back ends and names the set-ups."""

import math
import re
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from labctl.core.declared import Declared
from labctl.core.errors import InputError
from labctl.core.paths import user_path
from labctl.core.toml_files import blaming, parse_toml, read_toml_text

from .backend import SIMULATED, backends, find_backend
from .calibration import with_calibration
from .origin import check_measured
from .roles import Role
from .setups import AnySetup, BeamSetup
from .twin import with_twin

_LOOPBACK = re.compile(r"socket://127\.0\.0\.1:\d+|TCPIP0?::127\.0\.0\.1::\d+::SOCKET")
# With this instrument on a real bench, no default may stand in for these keys of a set-up.
_STATED: dict[Role, tuple[str, ...]] = {
    "daq": ("outputs", "input", "drive_gain", "readout_gain"),
    "generator": ("generator_gain",),
    "lock_in": ("readout_gain",),
    "bias": ("bias_gain", "limits.bias_slew"),
    "pressure_controller": ("limits.pressure",),
    "temperature_controller": ("limits.temperature",),
}


class Binding(Declared):
    """A back end's name. The other keys are that back end's options."""

    model_config = ConfigDict(extra="allow")
    backend: Annotated[str, StringConstraints(to_lower=True)]

    def options(self, role: Role) -> Declared:
        kind = Declared if self.backend == SIMULATED else find_backend(role, self.backend).Options
        return kind.parse(self.model_extra or {}, within=f"instruments.{role}")


class BenchFile(Declared):
    name: str = "Bench"
    wired: str | None = None
    """The set-up that is connected now."""
    emulator: int | None = Field(None, gt=0, lt=2**16)
    """The loopback port at which `labctl bench emulate` serves the card and the clock."""
    instruments: dict[Role, Binding]
    setups: dict[str, AnySetup] = Field(min_length=1)
    _text: str = ""
    _path: str = ""

    @model_validator(mode="before")
    @classmethod
    def _has_instruments(cls, values: object) -> object:
        if isinstance(values, dict) and not values.get("instruments"):
            raise ValueError("it lists no instrument. Remove the # before those that you have")
        return values

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        installed = backends()
        for role, binding in self.instruments.items():
            if binding.backend not in installed[role]:
                choices = ", ".join(installed[role])
                raise ValueError(f"{role} has no back end {binding.backend!r}; it has {choices}")
            binding.options(role)
        names = {binding.backend for binding in self.instruments.values()} - {"manual"}
        if self.emulator:
            self._check_addresses()
        elif SIMULATED in names and len(names) > 1:
            raise ValueError("simulated and real instruments cannot share a bench")
        if self.wired is not None and self.wired not in self.setups:
            raise ValueError(f"wired names {self.wired!r}, which is not among the set-ups")
        if SIMULATED not in names or len(names) > 1:
            self._check_stated()
        return self

    def _check_addresses(self) -> None:
        """On the emulator's clock, a real source would get its ramps all at once."""
        for role, binding in self.instruments.items():
            keys = binding.model_extra or {}
            if binding.backend not in (SIMULATED, "manual", "ni") and not _LOOPBACK.fullmatch(
                str(keys.get("address") or keys.get("port"))
            ):
                raise ValueError(
                    f"{role} is not at an emulator's address. For real instruments, "
                    "remove the line `emulator` and every simulated back end"
                )

    def _check_stated(self) -> None:
        needed = dict.fromkeys(key for role in self.instruments for key in _STATED.get(role, ()))
        for name, setup in self.setups.items():
            given = {
                *setup.model_fields_set,
                *map("limits.{}".format, setup.limits.model_fields_set),
            }
            lacking = [key for key in needed if key not in given]
            if setup.device == "beam" and "readout_gain" in needed and math.isinf(setup.trip_level):
                lacking.append("limits.response")
            if setup.loopback and "loopback_gain" not in given:
                lacking.append("loopback_gain")
            if (
                isinstance(setup, BeamSetup)
                and "model" in given
                and not 0.5 < setup.resonance / setup.model.natural_frequency < 1.02
            ):
                raise ValueError(
                    f"the model of setups.{name} does not resonate near its resonance: "
                    "state its natural_frequency, or a twin"
                )
            if lacking:
                raise ValueError(f"on a real bench, setups.{name} must state {', '.join(lacking)}")

    @property
    def text(self) -> str:
        """The file as it was written."""
        return self._text

    @property
    def path(self) -> str:
        """Empty for the built-in bench."""
        return self._path

    def has_model(self, setup: str) -> bool:
        """The default model is the simulated device, and says nothing of a real one."""
        return self.simulated or "model" in self.setups[setup].model_fields_set

    @property
    def simulated(self) -> bool:
        """Also true of real drivers on emulators."""
        names = (binding.backend for binding in self.instruments.values())
        return self.emulator is not None or SIMULATED in names

    def choose_setup(self, device: str | None, name: str | None = None) -> str:
        """The set-up for an experiment on this kind of device. Never a guess on real hardware."""
        name = name or self.wired
        if name is not None and name not in self.setups:
            raise InputError(f"the bench has no set-up {name!r}; it has {', '.join(self.setups)}")
        fitting = [key for key, setup in self.setups.items() if device in (setup.device, None)]
        if not fitting:
            raise InputError(f"this experiment drives a set-up with device = {device!r}: add one")
        if name is None:
            if len(self.setups) > 1 and not (self.simulated and (len(fitting) == 1 or not device)):
                raise InputError(
                    f"say which set-up is wired ({', '.join(self.setups)}): "
                    "use --setup, or `wired` in the bench file"
                )
            return fitting[0]
        if name not in fitting:
            raise InputError(
                f"this experiment is for the {device}, "
                f"but set-up {name!r} wires the {self.setups[name].device}"
            )
        return name


def template_text(kind: Literal["simulated", "real"] = "simulated") -> str:
    return files(__package__).joinpath(f"{kind}.toml").read_text(encoding="utf-8")


def parse_bench_text(text: str, path: str = "") -> BenchFile:
    """A twin or a calibration is looked for beside `path`."""
    values = parse_toml(text)
    setups: dict[str, Any] = values["setups"] if isinstance(values.get("setups"), dict) else {}
    runs: dict[str, str] = {}
    for name, table in setups.items():
        if isinstance(table, dict) and table.get("twin"):
            runs[f"setups.{name}.twin"] = str(table["twin"])
            setups[name] = with_twin(table, Path(path).parent, f"setups.{name}")
        elif isinstance(table, dict) and isinstance(table.get("calibration"), str):
            runs[f"setups.{name}.calibration"] = table["calibration"]
            setups[name] = with_calibration(table, Path(path).parent, f"setups.{name}")
    bench = BenchFile.parse(values)
    for field, run in () if bench.simulated else runs.items():
        check_measured(Path(path).parent / run, field)
    bench._text, bench._path = text, path
    return bench


def read_bench_file(path: str | PathLike[str] | None = None) -> BenchFile:
    """Read and check a bench file. Without a path, this is the simulated bench."""
    with blaming(f"bench file {path}", 'drive = "5 V"'):
        text = template_text() if path is None else read_toml_text(user_path(path))
        return parse_bench_text(text, "" if path is None else str(user_path(path).absolute()))
