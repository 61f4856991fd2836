"""The options that every run takes, beside its experiment's parameters."""

from pathlib import Path

from pydantic import Field, field_validator

from labctl.core.declared import Declared


class RunOptions(Declared):
    out: Path | None = None
    """The run file, which is never overwritten, or an existing folder for it. Default: runs."""
    sample: str = Field("", max_length=200)
    """The name of the device under test."""
    note: str = Field("", max_length=10_000)
    """Anything to remember about this run."""
    seed: int | None = Field(None, ge=0, lt=2**63)
    """Fixes every random draw, simulated noise included. Default: a new one, which is logged."""
    setup: str | None = None
    """The bench file's set-up that is wired."""
    realtime: bool = False
    """Pace a simulated bench by the wall clock."""
    raw: bool = False
    """Log the raw input samples too: 4 MB a second at 2 MS/s."""

    @field_validator("out", mode="before")
    @classmethod
    def _folder_exists(cls, out: object) -> object:
        """A Path forgets its last slash, and would then name a file."""
        if isinstance(out, str) and out.endswith(("/", "\\")) and not Path(out).is_dir():
            raise ValueError(f"the folder {out} does not exist")
        return out

    @field_validator("sample", "note")
    @classmethod
    def _is_storable(cls, text: str) -> str:
        if "\0" in text:
            raise ValueError("cannot hold a NUL character")
        return text
