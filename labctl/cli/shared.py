"""What several commands share: their options, the object that --json prints, and columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from labctl.core.paths import user_path

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _UserPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(user_path(value), param, ctx)


PATH = _UserPath(path_type=Path)
run_argument = click.argument("file", type=PATH, metavar="RUN.h5")
json_option = click.option("--json", is_flag=True, help="Print one JSON object.")
si_json_option = click.option("--json", is_flag=True, help="Print one JSON object, in SI units.")
runs_json_option = click.option(
    "--json", is_flag=True, help="Print one JSON object, with a list `runs`."
)


@dataclass
class Outcome:
    status: str = "failed"
    file: str | None = None
    results: dict[str, Any] = field(default_factory=dict)
    simulated: bool | None = None
    error: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """Further keys that the command adds to the JSON object."""

    cut_short: bool = False

    def document(self) -> dict[str, Any]:
        return {
            key: value for key, value in vars(self).items() if key not in ("extra", "cut_short")
        } | self.extra


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    """Print aligned rows. A table of `rich` would take seconds for 10,000 runs."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ("  " + "  ".join(map(str.ljust, row, widths)) for row in rows)
    click.echo("\n".join(_CONTROLS.sub(" ", line).rstrip() for line in lines))
