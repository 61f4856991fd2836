"""One point of a scan: its experiment's steps with the scan's around them, and its recording."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from labctl.core.errors import InputError
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Ask, LoadPart, Set, Step, Together, Wait

from labctl.engine.experiment import Experiment
from labctl.engine.run.recording import Recording, Steps


class Visit:
    """`conditions` are those that the scan sets, since the experiment has no parameter for them."""

    def __init__(
        self, experiment: Experiment, conditions: Set, settle: float, keep_bias: bool
    ) -> None:
        self.experiment, self._conditions = experiment, conditions
        self._settle, self._keep_bias = settle, keep_bias
        self._biased = bool(conditions.bias)
        self._ended = False
        self.units = 0

    def outlook(self) -> Iterator[Step]:
        return chain(self._opening(), self._watched(self.experiment.outlook()), self._closing())

    def recording(self, whole: Recording) -> Recording:
        """As if the point were a run of its own, with units counted from 0."""
        return self._stage(whole, self._opening, not self.experiment.has_stages)

    def finish(self, whole: Recording) -> None:
        """Returns once all of the point has been recorded."""
        for _ in whole.stage(self._closing):
            pass

    def _stage(self, whole: Recording, steps: Steps, is_last: bool) -> Recording:
        if self._ended:
            raise InputError("no stage can follow the last one; is has_stages set?")
        # After the last, the bias does not wait for the analysis.
        closing: Steps = self._closing if is_last else tuple
        stage = whole.stage(lambda: chain(self._watched(steps()), closing()))
        first, self._ended = self.units, is_last
        self.units += len(stage)
        units: Iterator[RecordedUnit] = (
            replace(unit, number=number) for number, unit in enumerate(stage, first)
        )
        return whole.within(units, len(stage), lambda more, last: self._stage(whole, more, last))

    def _opening(self) -> Iterator[Step]:
        """The chamber, the experiment's own preparations, the bias, the wait, and its plan."""
        if not self.experiment.drives_bench():
            return
        chamber, steps = replace(self._conditions, bias=None), self._watched(self.experiment.plan())
        yield from [chamber] if chamber.targets() else ()
        for step in steps:
            if not isinstance(step, Set | Ask | LoadPart):
                steps = chain([step], steps)
                break
            yield step
        yield from [] if self._conditions.bias is None else [Set(bias=self._conditions.bias)]
        yield Wait(self._settle)
        yield from steps

    def _closing(self) -> Iterator[Step]:
        if self._biased and not self._keep_bias:
            yield Set(bias=0.0)

    def _watched(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The table must not state a condition that the experiment has changed."""
        scanned = self._conditions.targets()
        for step in steps:
            for action in step.actions if isinstance(step, Together) else [step]:
                for name, value in action.targets().items() if isinstance(action, Set) else ():
                    self._biased |= name == "bias"
                    if scanned.get(name, value) != value:
                        reason = f"{self.experiment.command_name()} sets the {name} itself"
                        raise InputError(fields={"scan": reason})
            yield step
