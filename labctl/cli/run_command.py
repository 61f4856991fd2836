"""`labctl run`: each experiment's options are made from its declared parameters."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .outcome import Outcome
from .parameters import si_json_option

if TYPE_CHECKING:
    from labctl.core.parameters import FieldSpec
    from labctl.engine import Bench, Experiment, Job
    from labctl.engine.bench import Source


class _Experiments(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from labctl.engine import experiment_names

        return experiment_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        from labctl.engine import find_experiment

        return _command(cmd_name, find_experiment(cmd_name))


run = _Experiments(
    "run",
    help="Run an experiment, by its name or from a Python file.",
    subcommand_metavar="EXPERIMENT [--PARAMETER VALUE]...",
)


_PREVIEW = click.Option(
    ["--preview"], is_flag=True, help="Only check it, and give its time, space and peak voltage."
)
SETTINGS = {"token_normalize_func": lambda token: token.replace("_", "-")}


def typed(given: dict[str, Any], specs: Iterable["FieldSpec"]) -> dict[str, Any]:
    from labctl.core.parameters import with_nones

    return with_nones({k: value for k, value in given.items() if value not in (None, ())}, specs)


def follow(bench: "Source", json: bool, start: Callable[["Bench"], "Job"]) -> None:
    from .console import Console
    from .text import print_outcome

    with Console(bench, click.get_current_context().ensure_object(Outcome)) as console:
        finished = console.follow(start(console.bench))
    if not json:
        print_outcome(finished)


def _preview(experiment: type["Experiment"], bench: str | None, settings: dict[str, Any]) -> None:
    from labctl.engine import Bench

    from .text import print_section

    with Bench(bench, connect=False) as unconnected:
        found = unconnected.preview(experiment, **settings)
    outcome = click.get_current_context().ensure_object(Outcome)
    outcome.status, outcome.simulated = "finished", unconnected.file.simulated
    outcome.results = vars(found) | {"peak_voltage": found.peak_voltage}
    print_section(" ".join(["Checked", found.guard]).strip(), found.readable())


def _command(name: str, experiment: type["Experiment"]) -> click.Command:
    from labctl.engine import RunOptions, ScanOptions

    def callback(bench: str | None, json: bool, preview: bool, **given: Any) -> None:
        settings = typed(given, experiment.specs())
        if preview:
            _preview(experiment, bench, settings)
        else:
            follow(bench, json, lambda opened: opened.start(experiment, **settings))

    options = [
        *map(option, experiment.specs()),
        click.Option(["--bench"], metavar="FILE", help="The bench file. Default: simulated."),
        *map(option, RunOptions.specs()),
        *map(option, ScanOptions.specs()),
        _PREVIEW,
    ]
    command = click.Command(
        name,
        callback=callback,
        params=list(options),
        help=experiment.description(),
        short_help=experiment.summary(),
        epilog="Values take units, such as 189.5kHz or '5 mbar'. A bare number is in SI units.",
        context_settings=SETTINGS,
    )
    return si_json_option(command)


def option(spec: "FieldSpec") -> click.Option:
    """Values stay text here. The declaration reads and checks them, as it does for every view."""
    names = [f"--{spec.name.replace('_', '-')}", spec.name]
    if spec.name == "scan":
        return click.Option(names, multiple=True, metavar="NAME=VALUES", help=spec.help)
    if spec.kind is bool:
        return click.Option(
            names, is_flag=False, flag_value="true", metavar="[true|false]", help=spec.help
        )
    default = f" Default: {spec.default_text}." if spec.default_text else ""
    kinds = {int: "N", float: "NUMBER", Path: "PATH"}
    metavar = "|".join(spec.choices) or spec.unit or kinds.get(spec.kind, "TEXT")
    return click.Option(names, metavar=metavar, help=spec.help + default)
