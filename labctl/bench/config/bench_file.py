"""The bench file binds roles to back ends and names the set-ups."""

import re
from contextlib import suppress
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from labctl.bench.acquirers.acquirer import acquirers_of, drive_roles
from labctl.bench.channels.channel import Channel, channels_of, settable_units
from labctl.bench.instruments.backend import (
    ANY_ROLE,
    SIMULATED,
    backends,
    find_backend,
    has_backend,
)
from labctl.bench.instruments.roles import PROTOCOLS
from labctl.core.errors import InputError
from labctl.core.parameters import Declared
from labctl.core.paths import user_path
from labctl.core.plugins import plugins
from labctl.core.toml_files import blaming, parse_toml, read_toml_text
from labctl.devices.device import SetupOfAnyDevice, check_measured, device_of, find_device
from labctl.devices.setup import Setup

if TYPE_CHECKING:
    from labctl.storage import Run

_LOOPBACK = re.compile(r"socket://127\.0\.0\.1:\d+|TCPIP0?::127\.0\.0\.1::\d+::SOCKET")
_RESCUE_KEYS = {"device", "limits", "bias_gain"}


class Binding(Declared):
    """A back end's name. The other keys are that back end's options."""

    model_config = ConfigDict(extra="allow")
    backend: Annotated[str, StringConstraints(to_lower=True)]

    def options(self, role: str) -> Declared:
        kind = (
            find_backend(role, self.backend).Options
            if has_backend(role, self.backend)
            else Declared
        )
        return kind.parse(self.model_extra or {}, within=f"instruments.{role}")


class BenchFile(Declared):
    name: str = "Bench"
    wired: str | None = None
    """The set-up that is connected now."""
    emulator: int | None = Field(None, gt=0, lt=2**16)
    """The loopback port at which `labctl bench emulate` serves the card and the clock."""
    instruments: dict[str, Binding]
    setups: dict[str, SetupOfAnyDevice] = Field(min_length=1)
    channels: dict[str, dict[str, Any]] = Field(default_factory=dict, max_length=200)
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
        self._check_roles()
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

    def _check_roles(self) -> None:
        channels, installed = self.channels_until_wired().values(), backends()
        roles = [*PROTOCOLS, *drive_roles(), *(role for c in channels for role in c.sensors)]
        for channel in channels:
            if channel.name in self.channels or channel.instrument in self.instruments:
                channel.check_complete()
                if channel.instrument not in self.instruments:
                    reason = f"{channel.instrument!r} is not among the instruments"
                    raise InputError(fields={f"channels.{channel.name}.instrument": reason})
        for role, binding in self.instruments.items():
            if role not in roles:
                reason = (
                    f"is no role, and no channel uses it. Try {', '.join(dict.fromkeys(roles))}"
                )
                raise InputError(fields={f"instruments.{role}": reason})
            # The simulator has the built-in roles and any channel, but no signal path of a lab's.
            is_simulated = role in PROTOCOLS or role not in drive_roles()
            general = installed[ANY_ROLE] if role not in PROTOCOLS and is_simulated else []
            if binding.backend not in (choices := [*installed.get(role, []), *general]):
                known = ", ".join(choices) or "none"
                raise ValueError(f"{role} has no back end {binding.backend!r}; it has {known}")
            binding.options(role)

    def _check_stated(self) -> None:
        """On a real bench, some keys have no default, because a wrong value could do harm."""
        for name, setup in self.setups.items():
            needed = self._required_keys(setup)
            given = {
                *setup.model_fields_set,
                *map("limits.{}".format, setup.limits.model_fields_set),
            }
            lacking = [key for key in needed if key not in given]
            try:
                lacking += device_of(setup).check_real_setup(is_read="readout_gain" in needed)
            except ValueError as error:
                raise ValueError(f"the model of setups.{name} {error}") from None
            if setup.loopback and "loopback_gain" not in given:
                lacking.append("loopback_gain")
            if lacking:
                raise ValueError(f"on a real bench, setups.{name} must state {', '.join(lacking)}")

    def _required_keys(self, setup: Setup) -> list[str]:
        keys: list[str] = []
        for role in self.instruments:
            for channel in channels_of(setup).values():
                keys += channel.required_keys if role == channel.instrument else ()
            for acquirer in acquirers_of(setup).values():
                keys += acquirer.required_keys(role) if role in acquirer.instruments else ()
        return list(dict.fromkeys(keys))

    def settable_units(self) -> dict[str, str]:
        """Return the unit of each channel that can be set."""
        return settable_units(next(iter(self.setups.values())))

    def channels_until_wired(self) -> dict[str, Channel]:
        """Until a run names its set-up, channels are read and ramped as the most delicate needs."""
        setups = [self.setups[self.wired]] if self.wired in self.setups else self.setups.values()
        first, *others = map(channels_of, setups)
        for other in others:
            for name, channel in first.items():
                channel.gain = max(channel.gain, other[name].gain, key=abs)
                channel.slew = min(filter(None, (channel.slew, other[name].slew)), default=None)
        return first

    @property
    def text(self) -> str:
        """The file as it was written."""
        return self._text

    @property
    def path(self) -> str:
        """The path of the file, which is empty for the built-in bench."""
        return self._path

    def has_model(self, setup: str) -> bool:
        """A built-in default model is the simulated device, and says nothing of a real one."""
        return self.simulated or self.setups[setup].has_own_model

    @property
    def simulated(self) -> bool:
        """Whether the device is simulated, which it also is behind real drivers on emulators."""
        names = (binding.backend for binding in self.instruments.values())
        return self.emulator is not None or SIMULATED in names

    def choose_setup(self, device: str | None, name: str | None = None) -> str:
        """Return the set-up for an experiment on this device. On real hardware it never guesses."""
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


class _RescueTables(Declared):
    wired: str | None = None
    emulator: int | None = None
    instruments: dict[str, Binding]
    setups: dict[str, dict[str, Any]] = Field(min_length=1)
    channels: dict[str, dict[str, Any]] = Field(default_factory=dict)


def template_text(kind: Literal["simulated", "real"] = "simulated") -> str:
    return files(__package__).joinpath(f"{kind}.toml").read_text(encoding="utf-8")


def parse_bench_text(text: str, path: str = "") -> BenchFile:
    """A twin or a calibration is looked for beside `path`."""
    values = parse_toml(text)
    setups: dict[str, Any] = values["setups"] if isinstance(values.get("setups"), dict) else {}
    named_runs: dict[str, Run] = {}
    for name, table in setups.items():
        if isinstance(table, dict):
            setups[name] = _with_named_runs(table, f"setups.{name}", Path(path).parent, named_runs)
            if "channels" in table:
                reason = "write [channels.NAME], which holds for the whole bench"
                raise InputError(fields={f"setups.{name}.channels": reason})
            if isinstance(values.get("channels"), dict):
                setups[name] |= {"channels": values["channels"]}
    bench = BenchFile.parse(values)
    for key, run in () if bench.simulated else named_runs.items():
        check_measured(run, key)
    bench._text, bench._path = text, path
    return bench


def _with_named_runs(
    table: dict[str, Any], key: str, folder: Path, loaded: dict[str, "Run"]
) -> dict[str, Any]:
    """`loaded` gains each run that the set-up names, by the key that names it."""

    def load_run(name: str | Path) -> "Run":
        from labctl.storage import load

        field = next(field for field, value in table.items() if value == name)
        loaded[f"{key}.{field}"] = run = load(folder / user_path(name))
        return run

    device = str(table.get("device")).lower()
    is_known = device in plugins("devices")
    return find_device(device).with_named_runs(table, load_run, key) if is_known else table


def read_bench_file(path: str | PathLike[str] | None = None) -> BenchFile:
    """Read and check a bench file. Without a path, this is the simulated bench."""
    with blaming(f"bench file {path}", 'drive = "5 V"'):
        text = template_text() if path is None else read_toml_text(user_path(path))
        return parse_bench_text(text, "" if path is None else str(user_path(path).absolute()))


def read_for_rescue(path: str | PathLike[str]) -> tuple[BenchFile, list[str]]:
    """Read only what making a bench safe needs, so that a lost twin, say, cannot prevent that.

    An instrument with a faulty channel cannot be ramped, so it is left out and gets a sentence.
    """
    with blaming(f"bench file {path}", 'drive = "5 V"'):
        values = parse_toml(text := read_toml_text(user_path(path)))
        with suppress(InputError):
            return parse_bench_text(text, str(user_path(path).absolute())), []
        tables = _RescueTables.parse(
            {k: values[k] for k in _RescueTables.model_fields & values.keys()}
        )
        setups = {
            name: Setup.parse({k: table[k] for k in _RESCUE_KEYS & table.keys()}, f"setups.{name}")
            for name, table in tables.setups.items()
        }
    instruments, left_out = dict(tables.instruments), []
    for name, table in tables.channels.items():
        update = {"channels": next(iter(setups.values())).channels | {name: table}}
        with_it = {key: setup.model_copy(update=update) for key, setup in setups.items()}
        try:
            channels_of(next(iter(with_it.values())))[name].check_complete()
            setups = with_it
        except InputError as error:
            left_out.append(f"{name} MAY STILL BE ON: {error}")
            if (role := str(table.get("instrument"))) not in PROTOCOLS:
                instruments.pop(role, None)
    fields: dict[str, Any] = dict(tables) | {"setups": setups, "instruments": instruments}
    bench = BenchFile.model_construct(**fields)
    bench._path = str(path)
    return bench, left_out
