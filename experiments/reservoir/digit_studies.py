"""The paper's protocol against Q and against the drive: on a twin, with some points measured."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from labctl import (
    Axis,
    Fraction,
    InputError,
    Line,
    Pascals,
    Plot,
    Points,
    Recording,
    Result,
    Row,
    Step,
    Volts,
)
from labctl.core.drives import decay_time
from labctl.core.units import round_significant
from labctl.reservoir import Settings, States, cross_validate, encoding_for, mnist
from labctl.reservoir.settings import built_in
from labctl.reservoir.states import tsne_map

from .digit_states import histograms, map_plot
from .on_twin import OnTwin

if TYPE_CHECKING:
    from labctl.reservoir.twin import Trials, Twin

_FOLDS = 10


class Point(Row):
    table: ClassVar[str] = "points"
    q: float
    pressure: Pascals
    vac: Volts
    travel: float
    """1 is pull-in."""
    accuracy: Fraction
    """On the twin."""
    accuracy_error: Fraction
    accuracy_without_cubic: Fraction
    measured: Fraction = math.nan
    measured_error: Fraction = math.nan


class Study(Result):
    accuracy: Fraction
    """The twin's best, which its choice among the points flatters a little."""
    accuracy_error: Fraction
    accuracy_without_cubic: Fraction
    accuracy_without_device: Fraction
    best_q: float
    best_vac: Volts
    pull_in: Volts
    """The lowest of the drives at which the twin pulled in."""

    points: tuple[Point, ...]
    axis: tuple[str, Axis]
    figures: tuple[Plot, ...] = ()

    def plots(self) -> Sequence[Plot]:
        def column(name: str) -> np.ndarray:
            return np.array([getattr(point, name) for point in self.points])

        def with_errors(name: str, label: str) -> Points:
            value, error = 100 * column(name), 100 * column(f"{name}_error")
            return Points(x, value, label, value - error, value + error)

        x = column(self.axis[0])
        series: list[Points | Line] = [
            with_errors("accuracy", "Twin"),
            with_errors("measured", "Bench"),
            Line(x, 100 * column("accuracy_without_cubic"), "No cubic term"),
            Line(x[[0, -1]], [100 * self.accuracy_without_device] * 2, "No device", guide=True),
        ]
        travel = Plot("Largest travel", [Line(x, column("travel"))], self.axis[1], Axis("Gaps"))
        return [Plot("Digits", series, self.axis[1], Axis("Correct", "%")), travel, *self.figures]


class _DigitStudy(OnTwin):
    tables = (Point,)
    axis: ClassVar[tuple[str, Axis]]

    count: int = Field(1000, ge=20, le=mnist.FOR_SCORING)
    """Images at each point."""
    points: int = Field(10, ge=2, le=1000)
    """On the twin, in even ratios."""

    def varied(self, paper: Settings, twin: "Twin") -> list[Settings]:
        raise NotImplementedError

    def views(self, run: "Trials", ends: list[Settings], recording: Recording) -> list[Plot]:
        """Plot the states of the first point and of the best."""
        raise NotImplementedError

    def outlook(self) -> Iterator[Step]:
        task, paper = mnist.draw(self.count, self.rng()), built_in("paper", self.beam)
        return self.outlook_on(task, paper, min(self.verify, self.points))

    def analyse(self, recording: Recording) -> Iterator[Study | Point]:
        from labctl.reservoir.twin import Trials

        task, (twin, fit) = mnist.draw(self.count, self.rng()), self.identified(recording)
        volts, travel = twin.bounds(self.beam, abs(fit.feedthrough), self.largest_staged_drive())
        nominal = self.beam.model_copy(update={"resonance": fit.f0})
        varied = self.varied(built_in("paper", nominal).model_copy(update={"vdc": self.vdc}), twin)
        run = Trials(twin, task, _FOLDS, int(self.rng(1).integers(2**32)), 0.999)
        recording.say(f"Trying {len(varied)} points on the twin, with and without its cubic term.")
        jobs = [partial(run, each) for each in varied]
        jobs += [partial(replace(run, twin=twin.without_cubic(each)), each) for each in varied]
        found = list(recording.map(operator.call, jobs))
        # A higher Q takes longer in proportion.
        allowed = [
            n
            for n, each in enumerate(varied)
            if each.vac <= volts and found[n].travel <= travel and twin.q(each) < 1.5 * twin.usual_q
        ]
        places = np.linspace(len(allowed) - 1, 0, min(self.verify, len(allowed))).round()
        chosen, points = {allowed[int(place)] for place in places}, []
        for n, (trial, linear) in enumerate(zip(found, found[len(varied) :], strict=False)):
            settings, scores = trial.settings, {"accuracy": trial.score}
            if n in chosen:
                recording.say(f"Measuring point {n + 1} on the bench.")
                scores["measured"] = self.measured(recording, task, settings, _FOLDS)
            values = {name: each.value if each else math.nan for name, each in scores.items()}
            errors = {f"{k}_error": each.error if each else math.nan for k, each in scores.items()}
            point = Point(
                **values | errors,
                q=twin.q(settings),
                pressure=settings.pressure,
                vac=settings.vac,
                travel=trial.travel,
                accuracy_without_cubic=linear.score.value if linear.score else math.nan,
            )
            points.append(point)
            yield point
        for _ in recording.stage(tuple, last=True):
            pass
        encoding = encoding_for(varied[0], task.layout, twin.sample_rate)
        pixels = States.of(map(encoding.control, task.samples))
        best = int(np.nan_to_num([point.accuracy for point in points]).argmax())
        yield Study(
            **points[best].model_dump(
                include={"accuracy", "accuracy_error", "accuracy_without_cubic"}
            ),
            accuracy_without_device=cross_validate(pixels, task, task.folds(_FOLDS))[0].value,
            best_q=points[best].q,
            best_vac=points[best].vac,
            pull_in=next((point.vac for point in points if point.travel == 1), math.nan),
            points=tuple(points),
            axis=self.axis,
            figures=tuple(
                self.views(run, [varied[0], varied[best or int(found[1].travel < 1)]], recording)
            )
            if found[0].score
            else (),
        )


class DigitsVsQ(_DigitStudy):
    """Black and white digits against Q, through the pressure, at half a decay time a pixel."""

    axis = ("q", Axis("Q", log=True))

    q_from: float = Field(100, ge=10, le=1e6)
    """The first Q."""
    q_to: float = Field(6000, ge=10, le=1e6)
    """The last, as far as the pressure's limits allow."""

    @classmethod
    def command_name(cls) -> str:
        return "digits-vs-q"

    def plan(self) -> Iterator[Step]:
        if not self.setup.pressure:
            raise InputError("this needs a chamber, and a set-up with its usual `pressure`")
        return super().plan()

    def varied(self, paper: Settings, twin: "Twin") -> list[Settings]:
        beam, wanted = twin.beam, np.geomspace(self.q_from, self.q_to, self.points)
        pressures = beam.damping_pressure * (1 / wanted - 1 / beam.intrinsic_q)
        rounded = np.clip([round_significant(p, 3) for p in pressures], *self.setup.limits.pressure)
        times = {
            p: round_significant(decay_time(paper.frequency, beam.q(p)) / 2, 3)
            for p in rounded.tolist()
        }
        return [
            paper.model_copy(update={"binary": True, "pressure": pressure, "symbol_time": time})
            for pressure, time in times.items()
        ]

    def views(self, run: "Trials", ends: list[Settings], recording: Recording) -> list[Plot]:
        found = zip(
            ends,
            (run.states(each, recording.check_cancelled)[0].whole() for each in ends),
            strict=True,
        )
        return [histograms(f"Q = {run.twin.q(s):.0f}", x, run.task.targets) for s, x in found]


class DigitsVsDrive(_DigitStudy):
    """Grey digits against the drive: to pull-in on a twin, within the limits on the bench."""

    axis = ("vac", Axis("Drive", "V", log=True))

    points: int = Field(14, ge=2, le=1000)
    """On the twin, in even ratios from a twentieth of the drive limit to three times it."""

    def varied(self, paper: Settings, twin: "Twin") -> list[Settings]:
        drives = self.setup.limits.drive * np.geomspace(0.05, 3, self.points)
        return [paper.model_copy(update={"vac": round_significant(volts, 2)}) for volts in drives]

    def views(self, run: "Trials", ends: list[Settings], recording: Recording) -> list[Plot]:
        states = [run.states(each, recording.check_cancelled)[0].whole() for each in ends]
        maps = zip(ends, recording.map(tsne_map, states), strict=True)
        return [map_plot(f"{each.vac:g} V", places, run.task.targets) for each, places in maps]
