"""One point of a scan: its experiment's steps with the scan's around them, and its recording."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from labctl.core.errors import InputError
from labctl.core.recorded import RecordedUnit
from labctl.core.steps import Ask, LoadPart, Set, Step, Together, Wait
from labctl.engine.experiment import Experiment
from labctl.engine.plan.stage import Steps
from labctl.engine.run.recording import Recording


class ScanPoint:
    """`conditions` holds the channels that the scan sets, since the experiment does not.

    Those among `outputs` are set last. After the point, the outputs in `safe` return to its values.
    """

    def __init__(
        self,
        experiment: Experiment,
        conditions: Mapping[str, float],
        outputs: Collection[str],
        safe: Mapping[str, float],
        settle: float,
    ) -> None:
        self.experiment, self._conditions = experiment, conditions
        self._outputs, self._safe, self._settle = outputs, safe, settle
        self._switched_on = {name for name, value in conditions.items() if value != safe.get(name)}
        self._ended = False
        self.units = 0

    def outlook(self) -> Iterator[Step]:
        return chain(self._opening(), self._watched(self.experiment.outlook()), self._closing())

    def recording(self, whole: Recording) -> Recording:
        """Return a recording as if the point were a run of its own, with units counted from 0."""
        return self._stage(whole, self._opening, not self.experiment.has_stages)

    def finish(self, whole: Recording) -> None:
        """Return once all of the point has been recorded."""
        for _ in whole.stage(self._closing):
            pass

    def _stage(self, whole: Recording, steps: Steps, is_last: bool) -> Recording:
        if self._ended:
            raise InputError("no stage can follow the last one; is has_stages set?")
        # After the last, the outputs do not wait for the analysis.
        closing: Steps = self._closing if is_last else tuple
        stage = whole.stage(lambda: chain(self._watched(steps()), closing()))
        first, self._ended = self.units, is_last
        self.units += len(stage)
        units: Iterator[RecordedUnit] = (
            replace(unit, number=number) for number, unit in enumerate(stage, first)
        )
        return whole.within(units, len(stage), lambda more, last: self._stage(whole, more, last))

    def _opening(self) -> Iterator[Step]:
        """Yield the chamber, the experiment's preparations, the outputs, the wait and its plan."""
        if not self.experiment.drives_bench():
            return
        outputs = {k: value for k, value in self._conditions.items() if k in self._outputs}
        chamber = {k: value for k, value in self._conditions.items() if k not in outputs}
        steps = self._watched(self.experiment.plan())
        yield from [Set(**chamber)] if chamber else ()
        for step in steps:
            if not isinstance(step, Set | Ask | LoadPart):
                steps = chain([step], steps)
                break
            yield step
        yield from [Set(**outputs)] if outputs else ()
        yield Wait(self._settle)
        yield from steps

    def _closing(self) -> Iterator[Step]:
        if safe := {name: value for name, value in self._safe.items() if name in self._switched_on}:
            yield Set(**safe)

    def _watched(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The table must not state a condition that the experiment has changed."""
        for step in steps:
            for action in step.actions if isinstance(step, Together) else [step]:
                for name, value in action.targets.items() if isinstance(action, Set) else ():
                    self._switched_on.add(name)
                    if self._conditions.get(name, value) != value:
                        reason = f"{self.experiment.command_name()} sets the {name} itself"
                        raise InputError(fields={"scan": reason})
            yield step
