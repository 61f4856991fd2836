"""The arguments and options that several commands have."""

from pathlib import Path
from typing import Any

import click

from labctl.core.paths import user_path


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
