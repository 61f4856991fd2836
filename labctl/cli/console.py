"""Runs experiments at a terminal. Progress and prompts go to standard error."""

from typing import Self

import click
from rich.console import Console as RichConsole
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as ProgressBar

from labctl.core.errors import explain
from labctl.core.events import Ended, Event, Instruction, Notice, Progress, Started
from labctl.core.units import format_duration
from labctl.engine import Bench, Job
from labctl.engine.front import Source
from labctl.storage import Run

from .outcome import Outcome


class Console:
    def __init__(self, bench_file: Source, outcome: Outcome) -> None:
        self._outcome = outcome
        self._screen = screen = RichConsole(stderr=True, markup=False, emoji=False, highlight=False)
        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
        self._bar = ProgressBar(
            *columns, console=screen, transient=True, disable=not screen.is_terminal
        )
        self._task = self._bar.add_task("", total=None)
        self.bench = Bench(bench_file, self._show, connect=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.bench.close()

    def follow(self, job: Job) -> Run:
        self._bar.reset(self._task, description="")
        self._outcome.simulated = job.simulated
        with self._bar:
            return job.wait(self._ask)

    def _ask(self, question: str) -> str:
        self._bar.stop()
        click.echo(question, nl=False, err=True)
        answer = input()
        self._bar.start()
        return answer

    def _show(self, event: Event) -> None:
        match event:
            case Notice(text, warning):
                style, prefix = ("bold yellow", "Warning: ") if warning else ("dim", "")
                self._screen.print(prefix + text, style=style, soft_wrap=True)
            case Instruction(text):
                self._screen.print(f"By hand, now: {text}", style="bold yellow", soft_wrap=True)
            case Started(path):
                self._outcome.file = str(path)
            case Progress(done, total, seconds):
                left = "" if seconds is None else f"{format_duration(seconds)} left"
                self._bar.update(self._task, completed=done, total=total, description=left)
            case Ended(status, path, error, results):
                self._outcome.error = explain(error) if error else None
                self._outcome.status, self._outcome.results = status, results
                if path and status != "finished":
                    self._screen.print(f"What was recorded is in {path}", soft_wrap=True)
