"""Finds a reservoir's operating point and encoding."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from labctl import (
    Advanced,
    Axis,
    DriveVolts,
    Hertz,
    InputError,
    LabctlError,
    Line,
    Pascals,
    Plot,
    Points,
    Recording,
    Result,
    Row,
    Rows,
    Seconds,
    Step,
)
from labctl.core.units import round_significant
from labctl.reservoir import Settings, mnist
from labctl.reservoir.datasets import Data
from labctl.reservoir.playback import Player
from labctl.reservoir.saved_readout import Source, TunedOn
from labctl.reservoir.settings import built_in

from .learning import overridden
from .on_twin import OnTwin
from .reservoir import TaskParameters

if TYPE_CHECKING:
    from labctl.reservoir.twin import Trial

_FOLDS = 3
_MOST_SAMPLES, _MOST_STEPS = 1000, 4000
_SEARCHED = {
    "images": ("scans", "deskew", "blur", "pooling", "quadratures"),
    "others": ("mask", "taps", "floor", "quadratures"),
}


class Tried(Settings):
    table: ClassVar[str] = "trials"
    on_bench: bool
    score: float
    """Accuracy, NMSE or capacity. NaN if it would pass a limit."""
    score_error: float
    travel: float
    sample_time: Seconds


class Tuning(Result):
    metric: str
    score: float = math.nan
    """On the bench, with the data that chose the settings, and so a little too good."""
    score_error: float = math.nan
    score_on_twin: float = math.nan
    score_of_built_in: float = math.nan
    """On the twin."""
    vac: DriveVolts = math.nan
    frequency: Hertz = math.nan
    symbol_time: Seconds = math.nan
    pressure: Pascals = math.nan
    encoding: dict[str, Any] = Field(default_factory=dict)
    sample_time: Seconds = math.nan
    """Of bench time, for an image, a sequence or a step."""
    warnings: list[str] = Field(default_factory=list)

    tried: tuple[Tried, ...]

    def plots(self) -> Sequence[Plot]:
        twin, bench = ([t for t in self.tried if t.on_bench == side] for side in (False, True))
        sign, axis = (
            -1 if self.metric == "nmse" else 1,
            Axis(self.metric, log=self.metric == "nmse"),
        )

        def best_so_far(rows: list[Tried]) -> Any:
            return sign * np.fmax.accumulate([sign * row.score for row in rows])

        def against(name: str) -> list[Points]:
            sides = (twin, "Twin"), (bench, "Bench")
            return [
                Points([getattr(t, name) for t in rows], [t.score for t in rows], label)
                for rows, label in sides
            ]

        quickest = sorted(twin, key=lambda row: row.sample_time)
        front = Line([row.sample_time for row in quickest], best_so_far(quickest), guide=True)
        steps = np.arange(len(twin)) + 1
        search: list[Points | Line] = [
            Points(steps, [t.score for t in twin]),
            Line(steps, best_so_far(twin), guide=True),
        ]
        return [
            Plot("Bench time", [*against("sample_time"), front], Axis("For each", "s"), axis),
            Plot("Search", search, Axis("Trial"), axis),
            Plot("Carrier", against("frequency"), Axis("Frequency", "Hz"), axis),
            Plot("Drive", against("vac"), Axis("Drive", "V"), axis),
        ]


class TuneReservoir(OnTwin, TaskParameters):
    """Search drive, frequency, symbol time, pressure and encoding on a twin, and verify the best.

    The twin is identified first. The task is digits unless another is given. Name the run file as
    `settings` to digits or reservoir, which never test on the data that was used here.
    """

    tables = (Tried, Settings, Source, TunedOn)

    trials: int = Field(120, ge=5, le=100_000)
    """On the twin."""
    sample_time: Annotated[Seconds | None, Advanced] = Field(None, ge=1e-5, le=100)
    """The most bench time for each. Default: 0.28 s a sample, 40 ms a step of a series."""

    def plan(self) -> Iterator[Step]:
        task = self._data.task
        task.folds(_FOLDS)
        player = Player(self.beam, self._built_in, task.layout)
        player.check_width(task.samples[0])
        fewest = len(player.encoding.symbols(task.samples[0])) / 8 / len(task.samples[0])
        if self.sample_time and self.sample_time < fewest * self.search.sample_interval(
            self.beam.resonance
        ):
            raise InputError(fields={"sample_time": "that is too short for the demodulator"})
        return super().plan()

    def outlook(self) -> Iterator[Step]:
        return self.outlook_on(self._data.task, self._built_in, min(self.verify, self.trials))

    def analyse(self, recording: Recording) -> Iterator[Tuning | Row | Rows]:
        from labctl.reservoir.tuning import Space, pressure_range, search
        from labctl.reservoir.twin import Trials

        task, (twin, fit) = self._data.task, self.identified(recording)
        volts, travel = twin.bounds(self.beam, abs(fit.feedthrough), self.largest_staged_drive())
        recording.say(f"Searching {self.trials} settings on the twin.")
        pressures, usual = pressure_range(self.beam, twin), self._built_in
        frequency = round_significant(usual.frequency * fit.f0 / self.beam.resonance, 5)
        usual = usual.model_copy(update={"frequency": frequency, "vac": min(usual.vac, volts)})
        space = Space(
            usual.model_copy(update={"vac": volts, "frequency": fit.f0}),
            task,
            pressures,
            self.sample_time or (0.04 if task.layout.kind == "series" else 0.28),
            self.search.sample_interval(fit.f0),
            self.setup.sample_rate,
        )
        run = Trials(twin, task, _FOLDS, int(self.rng(1).integers(2**32)), travel)
        trials: list[Trial] = []
        tried: list[Tried] = []
        found = search(space, self.trials, self.rng(2), partial(recording.map, run))
        for trial in chain(found, recording.map(run, [usual])):
            trials.append(trial)
            tried.append(row := _row(trial, on_bench=False))
            yield from (row, Tuning(metric=task.metric, tried=tuple(tried)))
        allowed = (t for t in trials if t.score and t.sample_time <= space.longest)
        if not (ranked := sorted(allowed, key=lambda trial: trial.loss)):
            raise LabctlError("every setting would pass a limit. Lower vac, or raise sample_time.")
        on_bench = []
        for n, trial in enumerate(ranked[: self.verify], 1):
            recording.say(f"Verifying setting {n} of {self.verify} on the bench.")
            on_bench.append(trial.scored(self.measured(recording, task, trial.settings, _FOLDS)))
            tried.append(row := _row(on_bench[-1], on_bench=True))
            yield from (row, Tuning(metric=task.metric, tried=tuple(tried)))
        recording.stage(tuple, last=True)
        winner = min(range(len(on_bench)), key=lambda n: on_bench[n].loss, default=0)
        best, verified = _row(ranked[winner], False), on_bench and _row(on_bench[winner], True)
        warnings = list(self._data.notes)
        if best.travel * twin.travel_gain > 1.5 * fit.highest and not verified:
            warnings.append("The twin is extrapolating at these settings, so verify them.")
        searched = _SEARCHED.get(task.layout.kind, _SEARCHED["others"])
        yield from (ranked[winner].settings, self._data.source)
        # The targets of a forecast reach beyond its last row.
        yield TunedOn.many(
            digest=np.append(self._data.digests(), len(task.targets) + np.arange(task.horizon))
        )
        yield Tuning(
            **best.model_dump(
                include={"vac", "frequency", "symbol_time", "pressure", "sample_time"}
            ),
            **verified.model_dump(include={"score", "score_error"}) if verified else {},
            metric=task.metric,
            score_on_twin=best.score,
            score_of_built_in=_row(trials[-1], False).score,
            encoding=best.model_dump(include=set(searched)),
            warnings=warnings,
            tried=tuple(tried),
        )

    @cached_property
    def _data(self) -> Data:
        """The data that is set aside for tuning. A benchmark is drawn apart from scored ones."""
        if self.file is None and self.task in (None, "digits"):
            return Data(mnist.draw(self.count or mnist.FOR_TUNING, self.rng(3), True), "digits")
        data = self.data(self.rng(3))
        most = _MOST_STEPS if data.task.layout.kind == "series" else _MOST_SAMPLES
        return data.first(min(data.task.tuning_rows, most)) if self.file else data

    @property
    def _built_in(self) -> Settings:
        settings = built_in(self._data.name, self.beam)
        return overridden(settings, self).model_copy(update={"vac": settings.vac})


def _row(trial: "Trial", on_bench: bool) -> Tried:
    score = trial.score
    return Tried(
        **trial.settings.model_dump(),
        on_bench=on_bench,
        score=score.value if score else math.nan,
        score_error=score.error if score else math.nan,
        travel=trial.travel,
        sample_time=trial.sample_time,
    )
