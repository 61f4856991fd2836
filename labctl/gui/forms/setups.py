"""Offers the bench's set-ups in a form."""

from collections.abc import Iterable
from dataclasses import replace

from labctl.bench import BenchFile
from labctl.core.parameters import FieldSpec


def with_setups(specs: Iterable[FieldSpec], bench: BenchFile) -> list[FieldSpec]:
    """The field `setup` becomes a choice, or goes where there is nothing to choose."""
    devices = {setup.device for setup in bench.setups.values()}
    is_plain = len(bench.setups) == (len(devices) if bench.simulated else 1)
    names = tuple(bench.setups)
    return [
        replace(spec, choices=names, default=bench.wired) if spec.name == "setup" else spec
        for spec in specs
        if not (spec.name == "setup" and is_plain)
    ]
