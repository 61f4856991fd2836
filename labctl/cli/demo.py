"""`labctl demo` runs the main experiments on the simulated bench, without a window."""

from pathlib import Path

import click

from labctl.core.errors import InputError
from labctl.core.units import format_estimate, format_quantity
from labctl.storage import Run

from .printing import print_outcome, print_section
from .progress_display import ProgressDisplay
from .shared import Outcome

_RUNS = {
    "sweep": ("The beam's resonance and hysteresis", {"points": 201}),
    "digits": ("The beam recognises real handwritten digits", {"count": 500}),
    "accelerometer-test": ("A lot of accelerometers gets its parameters", {"parts": 200}),
}


def run_demo(folder: Path, seed: int) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot use {folder} as a folder: {error.strerror}") from None
    with ProgressDisplay(None, Outcome()) as display:
        for name, (title, parameters) in _RUNS.items():
            options = "".join(f" --{key} {value}" for key, value in parameters.items())
            click.secho(f"\n{title}: labctl run {name}{options} --seed {seed}", bold=True)
            run = display.follow(display.bench.start(name, **parameters, out=folder, seed=seed))
            print_outcome(run)
            if "parts" in run.streams:
                _print_first_part(run)


def _print_first_part(run: Run) -> None:
    table, units = run.read("parts"), run.streams["parts"].units
    lines = {}
    for name in (column.removesuffix("_high") for column in table if column.endswith("_high")):
        value, high, truth = (table[name + end][0] for end in ("", "_high", "_reference"))
        estimate = format_estimate(value, high - value, units[name])
        lines[name] = f"{estimate:22} truly {format_quantity(truth, units[name], digits=4)}"
    print_section(f"Part {table['part'][0]}, with 95% intervals; `labctl export` gives all", lines)
