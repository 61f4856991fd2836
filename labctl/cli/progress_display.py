"""Runs experiments at a terminal. Progress and prompts go to standard error."""

from concurrent.futures import ThreadPoolExecutor
from typing import Self

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as ProgressBar

from labctl.core.errors import explain
from labctl.core.events import Ended, Event, Instruction, Notice, Progress, Started
from labctl.core.units import format_duration
from labctl.engine import Bench, Job
from labctl.engine.bench import Source
from labctl.storage import Run

from .shared import Outcome


class ProgressDisplay:
    def __init__(self, bench_file: Source, outcome: Outcome) -> None:
        self._outcome = outcome
        self._screen = screen = Console(stderr=True, markup=False, emoji=False, highlight=False)
        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
        self._bar = ProgressBar(
            *columns, console=screen, transient=True, disable=not screen.is_terminal
        )
        self._task = self._bar.add_task("", total=None)
        # Printing blocks while text is selected in a Windows console, and a listener must not.
        self._printer = ThreadPoolExecutor(1, "console")
        self.bench = Bench(bench_file, self._show, connect=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.bench.close()
        self._printer.shutdown()

    def follow(self, job: Job) -> Run:
        self._bar.reset(self._task, description="")
        self._outcome.simulated = job.simulated
        with self._bar:
            try:
                return job.wait(self._ask)
            finally:
                self._printer.submit(self._bar.refresh).result()

    def _print(self, text: str, style: str | None = None) -> None:
        self._printer.submit(self._screen.print, text, style=style, soft_wrap=True)

    def _ask(self, question: str) -> str:
        self._printer.submit(self._bar.stop).result()
        click.echo(question, nl=False, err=True)
        answer = input()
        self._bar.start()
        return answer

    def _show(self, event: Event) -> None:
        match event:
            case Notice(text, warning):
                style, prefix = ("bold yellow", "Warning: ") if warning else ("dim", "")
                self._print(prefix + text, style=style)
            case Instruction(text):
                self._print(f"By hand, now: {text}", style="bold yellow")
            case Started(path):
                self._outcome.file = str(path)
            case Progress(done, total, seconds):
                left = "" if seconds is None else f"{format_duration(seconds)} left"
                self._bar.update(self._task, completed=done, total=total, description=left)
            case Ended(status, path, error, results):
                self._outcome.error = explain(error) if error else None
                self._outcome.cut_short = status != "finished"
                self._outcome.status, self._outcome.results = status, results
                if path and status != "finished":
                    self._print(f"What was recorded is in {path}")
