"""Compares the extraction methods as the paper does, on the set-up's model."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from labctl import Advanced, Axis, Bars, Experiment, Fraction, Line, Plot, Recording, Result, Rows
from labctl.core import entries
from labctl.devices.accelerometer.model import TARGET_UNITS
from labctl.devices.accelerometer.setup import AccelerometerSetup
from labctl.uq import Options, method_names
from labctl.uq.studies import Outcome, cases, compare_methods, mean_scores, run_case

from .release import Release
from .train import Score

_CHOICES = {
    "studies": ("sizes", "noise", "conditions", "kl", "passes"),
    "methods": method_names(),
}
# Each size has its training steps, its test parts, and its trainings of each case.
_SIZES = {"quick": (250, 200, 1), "full": (3000, 2000, 3)}
_AXES = {
    "sizes": Axis("Labelled parts"),
    "noise, unseen": Axis("Added noise", "fraction"),
    "noise, trained on it": Axis("Added noise", "fraction"),
    "kl": Axis("KL weight", log=True),
    "passes": Axis("Passes", log=True),
}


class StudyScore(Score):
    """The two variances are shares of the target's own."""

    study: str
    setting: str
    method: str
    calibrated: bool
    aleatoric: float
    epistemic: float
    flagged: Fraction


class Comparison(Result):
    """The scores are from 200 labelled parts, and are means over the targets."""

    ranking: list[str]
    """The methods in the order of their calibrated radar area, with the best first."""
    nrmse: dict[str, float]
    coverage: dict[str, Fraction]
    raw_coverage: dict[str, Fraction]
    radar_area: dict[str, float]
    raw_radar_area: dict[str, float]

    means: Any

    def plots(self) -> Sequence[Plot]:
        plots = [
            Plot(
                "Radar area, calibrated",
                [Bars(self.ranking, [self.radar_area[m] for m in self.ranking])],
            )
        ]
        for study in dict.fromkeys(study for study, _, _ in self.means):
            shown = [("nrmse", False), ("nmciw", False), ("cicp", False), ("cicp", True)]
            plots += [self._plot(study, *each) for each in shown[: 2 if study == "passes" else 4]]
            if split := self.means.get((study, "pbnn", False)):
                series = [_series(study, split, name, name) for name in ("aleatoric", "epistemic")]
                plots.append(Plot(f"{study}: variance of pbnn", series, _AXES.get(study, Axis())))
        return plots

    def _plot(self, study: str, score: str, calibrated: bool) -> Plot:
        series = [
            _series(study, self.means[key], score, method)
            for method in self.ranking
            if (key := (study, method, calibrated)) in self.means
        ]
        state = "" if score == "nrmse" else ", calibrated" if calibrated else ", raw"
        y = Axis("", "fraction") if score == "cicp" else Axis(log=study in _AXES)
        return Plot(f"{study}: {score.upper()}{state}", series, _AXES.get(study, Axis()), y)


def _series(
    study: str, settings: dict[str, dict[str, float]], score: str, label: str
) -> Line | Bars:
    values = [each[score] for each in settings.values()]
    return (
        Line(list(map(float, settings)), values, label)
        if study in _AXES
        else Bars(list(settings), values, label)
    )


class UqStudy(Experiment):
    """Compare the extraction methods, raw and calibrated, in the paper's five studies.

    They vary the number of labelled parts, the noise, the damping, the KL weight and the number of
    passes. All parts are drawn from the set-up's model.
    """

    device = "accelerometer"
    tables = (StudyScore,)

    size: Literal["quick", "full"] = "quick"
    """Quick trains briefly and once. Full trains twelve times as long, and three times over."""
    studies: entries.Listed = ",".join(_CHOICES["studies"])
    """Which of the studies to run."""
    methods: entries.Listed = ",".join(_CHOICES["methods"])
    """Which of the methods to compare."""
    steps: Annotated[int | None, Advanced] = Field(None, ge=10, le=1_000_000)
    """The training steps of each network. Default: 250 if quick, and 3,000 if full."""

    @field_validator("studies", "methods")
    @classmethod
    def _are_known(cls, text: str, info: ValidationInfo) -> str:
        names, known = entries.names(text.lower()), _CHOICES[str(info.field_name)]
        if not names or set(names) - set(known):
            raise ValueError(f"choose among {', '.join(known)}")
        return ",".join(dict.fromkeys(names))

    def needs_setup(self) -> bool:
        return True

    def analyse(self, recording: Recording) -> Iterator[Result | Rows]:
        model = Release(self.setup_as(AccelerometerSetup)).model
        conditions, (steps, tested, repeats) = model.damping_conditions(), _SIZES[self.size]
        # The slowest go first, which also shows each process its full memory at once.
        methods = [
            method for method in reversed(method_names()) if method in self.methods.split(",")
        ]
        jobs = [
            case
            for seed in self.rng().integers(2**31, size=repeats).tolist()
            for method in methods
            for case in cases(
                conditions,
                Options(
                    method=method, segments=model.shape[0], seed=seed, steps=self.steps or steps
                ),
                tested,
                self.studies.split(","),
            )
        ]
        recording.say(f"Training {len(jobs)} extractors.")
        outcomes: list[Outcome] = []
        for found in recording.map(run_case, jobs):
            outcomes += found
            for *heading, scores in found:
                names: dict[str, Any] = dict(
                    zip(("study", "setting", "method", "calibrated"), heading, strict=True)
                )
                yield StudyScore.many(target=list(TARGET_UNITS), **names, **scores)
        means = mean_scores(outcomes)
        yield Comparison(**compare_methods(means, methods), means=means)
