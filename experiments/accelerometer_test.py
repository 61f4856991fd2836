"""The release test on a lot of accelerometers, with each part's parameters extracted live."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, create_model
from threadpoolctl import threadpool_limits

from labctl import (
    Axis,
    Experiment,
    Fraction,
    Levels,
    Line,
    LoadPart,
    Play,
    Plot,
    Points,
    Recording,
    Result,
    Row,
    Set,
    Step,
    Together,
    Unit,
)
from labctl.bench import AccelerometerSetup
from labctl.core.arrays import Floats
from labctl.core.steps import Action
from labctl.core.units import format_estimate
from labctl.physics import TARGET_UNITS, ReleaseTest

# Long enough to bring even a heavily damped mass to rest.
_HOLD_TIME = 4e-3
_PARTS_SHOWN = 20
_LEAST_COVERAGE = 0.93
_TITLES = ("Damping", "f0", "Mass", "Offset", "Thickness", "Edge loss")


class _PartHeading(Row):
    table: ClassVar[str] = "parts"
    unit: int
    part: str
    verdict: str


_SUFFIXES = ("", "_low", "_high", "_reference")
_COLUMNS: dict[str, Any] = {
    name + suffix: (Annotated[float, Unit(unit)], ...)
    for name, unit in TARGET_UNITS.items()
    for suffix in _SUFFIXES
}
PartRow: type[Row] = create_model("PartRow", __base__=_PartHeading, **_COLUMNS)


class LotResult(Result):
    parts: int
    rejected: int
    """Parts that clipped or look unlike any the extractor knows. They get no estimate."""
    nrmse: float = math.nan
    """Against the handler's reference values, as the mean over the six targets."""
    nrmse_linear: float = math.nan
    """The same for the baseline: a linear fit to the same principal components."""
    coverage: Fraction = math.nan
    """The share of reference values inside their 95% intervals."""
    warnings: list[str] = Field(default_factory=list)

    table: np.ndarray
    """By part, by target: estimate, low, high and reference."""

    def scored(self, linear_estimates: Floats) -> Self:
        """With the scores against the reference values, where there are any."""
        from scipy.special import bdtr

        from labctl.uq import coverage, nrmse

        known = np.isfinite(self.table).all(axis=(1, 2))
        estimate, low, high, reference = self.table[known].transpose(2, 0, 1)
        scores, warnings = {}, []
        if self.rejected:
            warnings.append(
                f"{self.rejected} of {self.parts} parts clipped or look unlike those that the "
                "extractor learned from. They have no estimate and are not scored."
            )
        if known.any():
            covered = coverage(low, high, reference)
            scores["coverage"] = float(covered.mean())
            if bdtr(round(covered.min() * len(low)), len(low), _LEAST_COVERAGE) < 1e-4:
                warnings.append(
                    "The intervals miss the reference values far too often, so do not trust them. "
                    "Check the set-up's readout gain, noise, delay and model."
                )
        if known.sum() > 1:
            scores["nrmse"] = float(nrmse(estimate, reference).mean())
            scores["nrmse_linear"] = float(nrmse(linear_estimates[known], reference).mean())
        return self.model_copy(update={**scores, "warnings": warnings})

    def plots(self) -> Sequence[Plot]:
        """Each title gives the last part's value and 95% interval."""
        shown = self.table[-_PARTS_SHOWN:]
        numbers = np.arange(self.parts - len(shown), self.parts) + 1
        # The intervals are far narrower than the lot's spread, and show only against the reference.
        compared = bool(np.isfinite(shown[:, :, 3]).all())
        plots = []
        for target, (title, unit) in enumerate(zip(_TITLES, TARGET_UNITS.values(), strict=True)):
            estimate, low, high, reference = shown[:, target].T
            reach = high[-1] - estimate[-1]
            last = format_estimate(estimate[-1], reach, unit) if reach > 0 else "rejected"
            origin = reference if compared else 0
            points = Points(numbers, estimate - origin, low=low - origin, high=high - origin)
            zero = [Line(numbers[[0, -1]], [0, 0], guide=True)] if compared else []
            y = Axis("Error" if compared else "", unit)
            plots.append(Plot(f"{title} {last}", [points, *zero], Axis("Part"), y))
        return plots


class AccelerometerTest(Experiment):
    """Test a lot of accelerometers, and extract six parameters with 95% intervals.

    Each part is pulled aside and released four times: level, and at plus and minus 1 g. A neural
    extractor reads its damping, resonance, mass, offset, thickness and edge loss from the
    transients. It is trained on the set-up's device model at first use.
    """

    device = "accelerometer"
    tables = (PartRow,)

    parts: int = Field(100, ge=1, le=100_000)
    """Parts in the lot."""
    extractor: Path | None = None
    """An extractor file. Default: the one trained for this set-up."""

    def plan(self) -> Iterator[Step]:
        test = self._test
        segments: list[Action] = []
        tilt = None
        for electrode, gravities in test.segments:
            if gravities != tilt:
                segments.append(Set(angle=math.asin(tilt := gravities)))
            volts = np.zeros((2, 2))
            volts[electrode, 0] = test.volts
            segments.append(Play(Levels(volts, [self._hold / test.rate, test.samples / test.rate])))
        for part in range(self.parts):
            yield Together(LoadPart(part), *segments)

    def analyse(self, recording: Recording) -> Iterator[Result | Row]:
        # Here, so that listing the experiments does not load torch.
        from .default_extractor import extractor_for

        table = np.full((self.parts, len(TARGET_UNITS), len(_SUFFIXES)), np.nan)
        linear = np.empty(table.shape[:2])
        rejected = 0
        # These products are tiny, and idle threads spin on the core that the worker needs.
        with threadpool_limits(1):
            extractor = extractor_for(self._wiring, self._test, self.extractor, recording.say)
            for unit in recording:
                assert unit.part is not None
                n = unit.number
                found = extractor(self._transient(unit.signal.values))
                trusted = bool(found.familiar[0]) and not unit.clipped
                if trusted:
                    table[n, :, :3] = np.transpose([found.estimate[0], found.low[0], found.high[0]])
                table[n, :, 3] = [unit.part.reference.get(name, np.nan) for name in TARGET_UNITS]
                linear[n] = found.linear_estimate[0]
                rejected += not trusted
                heading = {"unit": n, "part": unit.part.identifier}
                heading["verdict"] = "trusted" if trusted else "rejected"
                yield PartRow(**heading, **dict(zip(_COLUMNS, table[n].ravel(), strict=True)))
                result = LotResult(parts=n + 1, rejected=rejected, table=table[: n + 1])
                yield result
        yield result.scored(linear)

    def _transient(self, volts: Floats) -> Floats:
        """One row: the released stretch of each segment, in femtofarads."""
        released = volts.reshape(len(self._test.segments), -1)[:, self._hold :]
        return released.reshape(1, -1) / self._wiring.readout_gain

    @property
    def _wiring(self) -> AccelerometerSetup:
        return self.setup_as(AccelerometerSetup)

    @property
    def _test(self) -> ReleaseTest:
        return ReleaseTest(rate=self.setup.sample_rate)

    @property
    def _hold(self) -> int:
        return round(_HOLD_TIME * self._test.rate)
