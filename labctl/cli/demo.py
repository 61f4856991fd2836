"""`labctl demo`: the main job, without a window."""

from pathlib import Path

import click

from labctl.core.errors import InputError

from .console import Console
from .outcome import Outcome
from .text import print_outcome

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
    with Console(None, Outcome()) as console:
        for name, (title, parameters) in _RUNS.items():
            options = "".join(f" --{key} {value}" for key, value in parameters.items())
            click.secho(f"\n{title}: labctl run {name}{options} --seed {seed}", bold=True)
            print_outcome(console.run(name, {**parameters, "out": folder, "seed": seed}))
