"""The bench file binds roles to back ends and names the set-ups."""

import tomllib
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from labctl.core.declared import Declared
from labctl.core.errors import InputError

from .backend import SIMULATED, backends
from .roles import Role
from .setups import AnySetup

_LARGEST_FILE = 1_000_000


class Binding(Declared):
    """A back end's name. The other keys are that back end's options."""

    model_config = ConfigDict(extra="allow")
    backend: Annotated[str, StringConstraints(to_lower=True)]


class BenchFile(Declared):
    name: str = "Bench"
    wired: str | None = None
    """The set-up that is connected now."""
    instruments: dict[Role, Binding] = Field(min_length=1)
    setups: dict[str, AnySetup] = Field(min_length=1)
    _text: str = ""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        installed = backends()
        for role, binding in self.instruments.items():
            if binding.backend not in installed.get(role, ()):
                choices = ", ".join(installed.get(role, ()))
                raise ValueError(f"{role} has no back end {binding.backend!r}; it has {choices}")
        names = {binding.backend for binding in self.instruments.values()} - {"manual"}
        if SIMULATED in names and len(names) > 1:
            raise ValueError("simulated and real instruments cannot share a bench")
        if self.wired is not None and self.wired not in self.setups:
            raise ValueError(f"wired names {self.wired!r}, which is not among the set-ups")
        return self

    @property
    def text(self) -> str:
        """The file as it was written."""
        return self._text

    @property
    def simulated(self) -> bool:
        return any(binding.backend == SIMULATED for binding in self.instruments.values())

    def choose_setup(self, device: str, name: str | None = None) -> str:
        """The set-up for an experiment on this kind of device. Never a guess on real hardware."""
        name = name or self.wired
        if name is not None and name not in self.setups:
            raise InputError(f"the bench has no set-up {name!r}; it has {', '.join(self.setups)}")
        fitting = [key for key, setup in self.setups.items() if setup.device == device]
        if not fitting:
            raise InputError(f"this experiment drives a set-up with device = {device!r}: add one")
        if name is None:
            if len(fitting if self.simulated else self.setups) > 1:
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


def simulated_bench_text() -> str:
    return files(__package__).joinpath("simulated.toml").read_text(encoding="utf-8")


def read_bench_file(path: str | PathLike[str] | None = None) -> BenchFile:
    """Read and check a bench file. Without a path, this is the simulated bench."""
    try:
        if path is not None and Path(path).stat().st_size > _LARGEST_FILE:
            raise InputError("it is larger than 1 MB")
        text = simulated_bench_text() if path is None else Path(path).read_text("utf-8-sig")
        bench = BenchFile.parse(tomllib.loads(text))
    except OSError as error:
        raise InputError(f"bench file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"bench file {path}: save it as UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        hint = 'Text, and a value with a unit, go in quotes: drive = "5 V"'
        raise InputError(f"bench file {path}: {error}. {hint}") from None
    except (RecursionError, InputError) as error:
        raise InputError(f"bench file {path}: {error}") from None
    bench._text = text
    return bench
