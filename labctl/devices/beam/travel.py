"""Predicts a beam's largest travel over a plan, for the pull-in guard."""

from collections.abc import Iterable

import numpy as np

from labctl.core.drives import Carrier, Drive
from labctl.core.steps import Action, Excitation, LoadPart
from labctl.devices.constants import ROOM_TEMPERATURE
from labctl.devices.device import MARGIN, Conditions, Plan, Travel

from .envelope import OperatingPoint
from .setup import BeamSetup
from .worst_case_states import BeamEnsemble, decayed, time_to_settle

# A nonlinear beam may travel further under a weaker drive, so these shares of it are tried too.
_FEW_SHARES = (1.0, 0.95, 1.025, 0.975)
_MORE_SHARES = (1.04, 1.03, 1.02, 1.015, 1.01, 1.005, 0.995, 0.99, 0.985, 0.98, 0.97, 0.96)
# The travel is erratic if a stronger drive lowers it by more than this share.
_ERRATIC = 0.002
# A nonlinear beam's travel hardly grows with the drive, so the model's error needs its own margin.
_TRAVEL_MARGIN = 1.02
# In decay times. After a silence as long as this, the phase of what is left does not matter.
_LONG_SILENCE = 8


def operating_point(setup: BeamSetup, conditions: Conditions) -> OperatingPoint:
    """The Q is the higher of the nominal one and the model's."""
    beam, q = setup.model, setup.q
    if "pressure" in conditions:
        # A gauge can read below zero at the end of its range.
        modelled = beam.q(max(conditions["pressure"], 0))
        if setup.pressure:
            q = modelled * max(1, setup.q / beam.q(setup.pressure))
        else:
            # Nothing says at which pressure the nominal Q holds, so it may be this one.
            q = max(modelled, setup.q)
    w = beam.angular_frequency(conditions.get("temperature") or ROOM_TEMPERATURE)
    return w, float(q), beam.gamma, float(beam.beta), float(conditions.get("bias", 0))


def worst_travel(
    setup: BeamSetup, plan: Plan, start: Conditions, drive_scale: float, ringing: float
) -> Travel:
    """Return the worst travel among drives that are a little weaker or stronger than the plan's.

    Where the travel rises and falls with the drive, it depends on phases that no model knows well
    enough. The guard then tries more drives, and adds half the largest fall to the travel.
    """

    def beam_at(share: float, phase: float) -> _BeamTravel:
        return _BeamTravel(setup, start, share * drive_scale, ringing, phase)

    limit = setup.travel_limit
    strongest = beam_at(MARGIN, 0.0)
    found = {MARGIN: strongest.over(plan())}
    worst, fall = found[MARGIN], 0.0
    for share in () if strongest.is_linear else _FEW_SHARES + _MORE_SHARES:
        if worst.peak > limit or (share in _MORE_SHARES and fall <= _ERRATIC * worst.peak):
            break
        # Each carrier starts two radians later than the last, which spreads the phases evenly.
        found[share] = beam_at(share, 2.0 * len(found)).over(plan())
        peaks, ringings = np.array([found[each] for each in sorted(found)]).T
        fall = float((np.maximum.accumulate(peaks) - peaks).max())
        worst = Travel(_TRAVEL_MARGIN * float(peaks.max()) + fall / 2, float(ringings.max()))
    return worst


class _BeamTravel:
    def __init__(
        self,
        setup: BeamSetup,
        start: Conditions,
        drive_scale: float,
        ringing: float,
        phase: float,
    ) -> None:
        self._setup, self._drive_scale = setup, drive_scale
        self._conditions, self._point = dict(start), operating_point(setup, start)
        self._beam, self._has_played = BeamEnsemble(ringing, phase), False

    @property
    def is_linear(self) -> bool:
        return self._beam.is_linear or not self._drive_scale

    def over(self, actions: Iterable[Action | None]) -> Travel:
        """It stops at the first travel beyond the limit."""
        beam, limit, path = self._beam, self._setup.travel_limit, None
        for action in actions:
            if action is None:
                if path:
                    beam.may_rest()
                continue
            # Only drives that follow each other on one signal path keep their phase.
            before, path = path, action.path if isinstance(action, Excitation) else None
            if before and path != before:
                beam.lose_phase(beam.ringing)
            if isinstance(action, Excitation):
                self._play(action.waveform)
            elif action.targets:
                self._set(action.targets)
            elif action.waiting_time:
                self._rest(action.waiting_time, self._point)
            elif isinstance(action, LoadPart):
                beam.lose_phase(0.0)
            if beam.peak > limit:
                break
        return Travel(beam.peak, beam.ringing)

    def _rest(self, seconds: float, point: OperatingPoint) -> None:
        self._beam.lose_phase(decayed(self._beam.ringing, seconds, point))

    def _set(self, targets: Conditions) -> None:
        model, before = self._setup.model, self._conditions.get("bias", 0.0)
        self._conditions |= targets
        self._point = operating_point(self._setup, self._conditions)
        after = self._conditions.get("bias", 0.0)
        if model.softening(after) <= 0:
            self._beam.peak = 1.0
        elif self._has_played and after != before:
            # The bias ramps last, and a swing widens as the bias softens the beam.
            self._rest(abs(after - before) / self._setup.limits.bias_slew, self._point)
            widening = max(1, model.softening(before) / model.softening(after)) ** 0.25
            self._beam.lose_phase(self._beam.ringing * widening)

    def _play(self, drive: Drive) -> None:
        self._has_played = True
        is_carrier = isinstance(drive, Carrier)
        volts = (drive.volts if is_carrier else drive.volts[0]) * self._drive_scale
        is_long = drive.duration > _LONG_SILENCE * time_to_settle(self._point)
        if not self._drive_scale or ((is_long or not self._beam.ringing) and not volts.any()):
            self._rest(drive.duration, self._point)
            return
        offsets = getattr(drive, "offsets", None)
        self._beam.play(
            getattr(drive, "frequency", 0.0),
            volts,
            drive.ends.copy(),
            np.zeros(len(volts)) if offsets is None else offsets.copy(),
            self._point,
        )
