"""The arguments and options that several commands have."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)
run_argument = click.argument("file", type=PATH, metavar="RUN.h5")
json_option = click.option("--json", is_flag=True, help="Print one JSON object.")
si_json_option = click.option("--json", is_flag=True, help="Print one JSON object, in SI units.")
runs_json_option = click.option(
    "--json", is_flag=True, help="Print one JSON object, with a list `runs`."
)
