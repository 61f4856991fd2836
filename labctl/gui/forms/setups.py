"""Offers the bench's set-ups in a form."""

from collections.abc import Iterable
from dataclasses import replace

from labctl.bench import BenchFile
from labctl.core.parameters import FieldSpec
from labctl.engine import Experiment


def may_use_setup(kind: type[Experiment]) -> bool:
    """Whether a study does can depend on its parameters."""
    return kind.drives_bench() or kind.needs_setup is not Experiment.needs_setup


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
