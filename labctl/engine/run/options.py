"""The options that every run takes, beside its experiment's parameters."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from labctl.core.parameters import Advanced, Declared
from labctl.core.paths import user_path
from labctl.devices.setup import KnownDevice


def _is_storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("cannot hold a NUL character")
    return text


Text = Annotated[str, AfterValidator(_is_storable)]


class ResumeOptions(Declared):
    realtime: bool = False
    """Pace a simulated bench by the wall clock."""
    allow_pull_in: Annotated[bool, Advanced] = False
    """Drive to pull-in on purpose: no prediction, and no trip on the response or on overload."""


class _Filing(Declared):
    out: Path | None = None
    """The run file, which is never overwritten, or an existing folder for it. Default: runs."""
    note: Text = Field("", max_length=10_000)
    """Anything to remember about this run."""

    @field_validator("out", mode="before")
    @classmethod
    def _folder_exists(cls, out: object) -> object:
        """A Path forgets its last slash, and would then name a file."""
        if isinstance(out, str) and out.endswith(("/", "\\")) and not user_path(out).is_dir():
            raise ValueError(f"the folder {out} does not exist")
        return out


class ReplayOptions(_Filing):
    realtime: bool = False
    """Take as long as the drives did."""


class RunOptions(KnownDevice, ResumeOptions, _Filing):
    sample: Text = Field("", max_length=200)
    """The name of the device under test."""
    seed: Annotated[int | None, Advanced] = Field(None, ge=0, lt=2**63)
    """Fixes every random draw, simulated noise included. Default: a new one, which is logged."""
    setup: str | None = None
    """The bench file's set-up that is wired."""
    raw: Annotated[bool, Advanced] = False
    """Log the raw input samples too: 4 MB a second at 2 MS/s."""
    scheduler: Annotated[str | None, Advanced] = None
    """The address of a Dask scheduler, for searches and studies. Default: this computer's cores."""
