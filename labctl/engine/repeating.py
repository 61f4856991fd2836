"""A run, or a form's settings, as the command line or the Python that repeats it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from labctl.storage import Run, load
from labctl.storage.layout import SCAN_PREFIX

from .catalogue import experiment_names, find_experiment
from .plain import plain
from .quoting import USUAL_SHELL, Shell, join
from .scan_design import ScanOptions, as_text

_LONGEST_LINE = 88


@dataclass(frozen=True)
class Recipe:
    """An experiment's name or file, its parameters and run options, and the bench file's path."""

    experiment: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    bench: str = ""
    replay_of: str = ""

    @classmethod
    def of(cls, run: Run) -> Self:
        """With its seed, and without its file's name, its defaults or leave to pull in."""
        if run.replay_of:
            before = load(run.replay_of).parameters if Path(run.replay_of).is_file() else {}
            changes = {k: v for k, v in run.parameters.items() if v != before.get(k)}
            return cls(run.experiment, changes, replay_of=run.replay_of)
        kind = find_experiment(run.source) if run.source in experiment_names() else None
        defaults = {
            s.name: s.default for s in (*(kind.specs() if kind else ()), *ScanOptions.specs())
        }
        settings = {k: v for k, v in run.parameters.items() if v not in (None, defaults.get(k))}
        settings |= run.options | {k: v for k in ("sample", "note") if (v := getattr(run, k))}
        # A script's own class has no source. This is what its file would usually be called.
        name = run.source or f"{run.experiment.removeprefix(SCAN_PREFIX).replace('-', '_')}.py"
        return cls(name, settings | {"seed": run.seed}, run.bench_path)

    def command(self, shell: Shell = USUAL_SHELL) -> str:
        words = ["replay", self.replay_of] if self.replay_of else ["run", self.experiment]
        for name, value in self._given().items():
            flag = f"--{name.replace('_', '-')}"
            for text in _texts(name, value):
                # As a word of its own, a value such as --json would be taken for that option.
                words += [f"{flag}={text}"] if text.startswith("--") else [flag, text]
        return join(["labctl", *words], shell)

    def python(self) -> str:
        call, first = ("replay", self.replay_of) if self.replay_of else ("run", self.experiment)
        parts = [repr(first), *(f"{name}={value!r}" for name, value in self._given().items())]
        line = f"run = labctl.{call}({', '.join(parts)})"
        if len(line) > _LONGEST_LINE:
            line = f"run = labctl.{call}(\n" + "".join(f"    {part},\n" for part in parts) + ")"
        return f"import labctl\n\n{line}\nprint(run.results)\n"

    def _given(self) -> dict[str, Any]:
        settings = {**self.settings, "bench": self.bench or None}
        return {name: plain(value) for name, value in settings.items() if value is not None}


def _texts(name: str, value: Any) -> list[str]:
    if name == "scan":
        axes = ScanOptions.parse({"scan": value}).scan
        return [f"{axis}={as_text(values)}" for axis, values in axes.items()]
    return [str(value).lower() if isinstance(value, bool) else as_text(value)]
