"""The steps of a plan. They are plain data, and only the engine touches instruments.

Each step knows its own duration, peak voltage and needs, so that no other code has to ask for its
type to find them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from .drives import Carrier, Demodulator, Drive, Levels, tone
from .errors import InputError
from .units import Quantity, check_range, in_si

LONGEST_WAIT = 86_400.0
FREQUENCY_RANGE = (1.0, 100e6)
SHORT = -1
"""The index of a dummy part that shorts the readout's input."""
_UNTIL_SETTLED = 1e6


class Action:
    """The base of every step but `Together`."""

    is_recorded: ClassVar[bool] = False
    """Whether the action is a unit by itself when it stands outside a `Together`."""
    instruments: ClassVar[tuple[str, ...]] = ()
    """The roles that it needs, beside those of its channels and its signal path."""
    continues: bool = False

    @property
    def drive_time(self) -> float:
        return 0.0

    @property
    def waiting_time(self) -> float:
        return 0.0

    @property
    def peak(self) -> float:
        """The largest drive voltage at the device."""
        return 0.0

    @property
    def targets(self) -> Mapping[str, float]:
        """The values to which it brings channels."""
        return {}

    def check(self) -> None:
        """Raise InputError if no bench could carry it out."""

    def in_si(self, units: Mapping[str, str]) -> Self:
        """Return the step with numbers in place of text, given the unit of each channel."""
        return self


class Set(Action):
    """Bring channels to these values, and wait until they are there.

    Parameters
    ----------
    bias, pressure, temperature, angle : float or str, optional
        A number in SI units, or text with a unit. None leaves the channel alone.
    **others : float or str
        The same for the channels that the bench file adds.

    Examples
    --------
    >>> labctl.Set(bias=30, pressure="1 mbar")
    Set(bias=30, pressure='1 mbar')
    """

    def __init__(
        self,
        *,
        bias: Quantity | None = None,
        pressure: Quantity | None = None,
        temperature: Quantity | None = None,
        angle: Quantity | None = None,
        **others: Quantity | None,
    ) -> None:
        given = {"bias": bias, "pressure": pressure, "temperature": temperature, "angle": angle}
        self._targets: dict[str, Any] = {
            name: value for name, value in (given | others).items() if value is not None
        }

    @property
    def targets(self) -> Mapping[str, float]:
        return self._targets

    def in_si(self, units: Mapping[str, str]) -> Self:
        _check_known(list(self._targets), units)
        given = self._targets.items()
        return type(self)(**{name: _number(value, units[name], name) for name, value in given})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Set) and self._targets == other._targets

    def __repr__(self) -> str:
        return f"Set({', '.join(f'{name}={value!r}' for name, value in self._targets.items())})"


@dataclass(frozen=True, init=False)
class Read(Action):
    """Record the values of channels, which the analysis finds in `unit.readings`.

    Parameters
    ----------
    *channels : str
        Their names. Without any, every channel is read that needs no operator.

    Examples
    --------
    >>> labctl.Read("temperature", "pressure").channels
    ('temperature', 'pressure')
    """

    is_recorded = True
    channels: tuple[str, ...]

    def __init__(self, *channels: str) -> None:
        object.__setattr__(self, "channels", channels)

    def in_si(self, units: Mapping[str, str]) -> Self:
        _check_known(self.channels, units)
        return self


@dataclass(frozen=True, init=False)
class Wait(Action):
    """Let time pass on the bench's clock.

    Parameters
    ----------
    seconds : float or str
        How long to wait, up to a day.

    Examples
    --------
    >>> labctl.Wait("2 min")
    Wait(seconds=120.0)
    """

    seconds: float

    def __init__(self, seconds: Quantity) -> None:
        object.__setattr__(self, "seconds", _number(seconds, "s", "a wait"))

    @property
    def waiting_time(self) -> float:
        return self.seconds

    def check(self) -> None:
        check_range("a wait", self.seconds, 0, LONGEST_WAIT, "s")


@dataclass(frozen=True)
class Ask(Action):
    """Show the operator a message, and wait for a confirmation.

    Parameters
    ----------
    message : str
        What the operator must do.

    Examples
    --------
    >>> labctl.Ask("Close the lid.")
    Ask(message='Close the lid.')
    """

    message: str

    def check(self) -> None:
        if not isinstance(self.message, str):
            raise InputError(f"Ask takes a text, not {self.message!r:.60}")


@dataclass(frozen=True)
class LoadPart(Action):
    """Have the handler put a part of the lot in the socket.

    Parameters
    ----------
    index : int
        The part's place in the lot, counted from 0.

    Examples
    --------
    >>> labctl.LoadPart(0)
    LoadPart(index=0)
    """

    instruments = ("handler",)
    index: int

    def check(self) -> None:
        if not isinstance(self.index, Integral):
            raise InputError(f"LoadPart takes a whole number, not {self.index!r:.60}")
        check_range("a part's index", self.index, SHORT, math.inf, "")


class Excitation(Action):
    """The base of the steps that drive the device and record its response through an acquirer."""

    is_recorded = True
    route: str | None = None
    """The name of the acquirer. By default it is the first on the bench that can play the step."""
    loopback: bool = False
    demodulators: Sequence[Demodulator] = ()

    @property
    def waveform(self) -> Drive:
        """The drive that the device gets, for the pull-in guard."""
        raise NotImplementedError

    @property
    def frequency_of_drive(self) -> float:
        """This is 0 for a drive without a carrier."""
        return drive.frequency if isinstance(drive := self.waveform, Carrier) else 0.0

    @property
    def path(self) -> object:
        """Neighbouring steps with equal paths play without a break between them."""
        return type(self), self.route, self.loopback


@dataclass(frozen=True)
class Play(Excitation):
    """Play a drive and record the response. Plays in a row have no gap between them.

    Parameters
    ----------
    drive : Carrier or Levels
        What to play.
    continues : bool
        The response depends on the plays before it, as on a branch of a hysteresis loop. After a
        pause, the engine repeats those plays without recording them. No other kind of step may
        come between them.
    loopback : bool
        Record the set-up's loopback input in place of the device's response.
    demodulators : sequence of Demodulator
        What to demodulate beside the response at the carrier's frequency.
    keep_samples : bool
        Keep every sample of a carrier's response too, as `unit.signal`.
    route : str, optional
        The name of the acquirer, where the bench has several that can play it.

    Examples
    --------
    >>> labctl.Play(labctl.tone("189 kHz", "0.1 V", "20 ms")).drive_time
    0.02
    """

    drive: Drive
    continues: bool = False
    loopback: bool = False
    _: KW_ONLY
    demodulators: Sequence[Demodulator] = ()
    keep_samples: bool = False
    route: str | None = None

    @property
    def waveform(self) -> Drive:
        return self.drive

    @property
    def drive_time(self) -> float:
        return self.drive.duration

    @property
    def peak(self) -> float:
        return self.drive.peak

    def check(self) -> None:
        if not isinstance(self.drive, Carrier | Levels):
            raise InputError(f"Play takes a drive, such as tone(...), not {self.drive!r:.60}")
        if not isinstance(self.demodulators, list | tuple) or not all(
            isinstance(each, Demodulator) for each in self.demodulators
        ):
            raise InputError("the demodulators of a Play must be a list of Demodulator")
        if len({each.name for each in self.demodulators}) < len(self.demodulators):
            raise InputError("the demodulators of a Play need different names")


@dataclass(frozen=True)
class Measure(Excitation):
    """Drive with a steady sine, and then take one reading of the response, as a lock-in does.

    Parameters
    ----------
    frequency, amplitude, dwell : float or str
        The sine's frequency and peak voltage, and the time for which it plays before the reading.
    continues : bool
        The response depends on the steps before it, as for `Play`.
    route : str, optional
        The name of the acquirer, where the bench has several that can play it.

    Examples
    --------
    >>> labctl.Measure(189e3, 0.1, 0.05).peak
    0.1
    """

    frequency: float
    amplitude: float
    dwell: float
    continues: bool = False
    _: KW_ONLY
    route: str | None = None

    def __post_init__(self) -> None:
        for name, unit in {"frequency": "Hz", "amplitude": "V", "dwell": "s"}.items():
            object.__setattr__(self, name, _number(getattr(self, name), unit, f"the {name}"))

    @property
    def waveform(self) -> Drive:
        # The sine stays on until the reading has been taken, however long that takes.
        return tone(self.frequency, self.amplitude, _UNTIL_SETTLED)

    @property
    def frequency_of_drive(self) -> float:
        return self.frequency

    @property
    def drive_time(self) -> float:
        return self.dwell

    @property
    def peak(self) -> float:
        return self.amplitude

    def check(self) -> None:
        check_range("the sine's amplitude", self.amplitude, 0, math.inf, "V")
        check_range("the sine's frequency", self.frequency, *FREQUENCY_RANGE, "Hz")
        check_range("a dwell", self.dwell, 1e-4, LONGEST_WAIT, "s")


@dataclass(frozen=True, init=False)
class Together:
    """Record several actions as one unit, such as the whole test of a part.

    Parameters
    ----------
    *actions : Set, Read, Wait, Ask, LoadPart, Play or Measure
        They are carried out in this order.

    Examples
    --------
    >>> play = labctl.Play(labctl.tone(189e3, 0.1, 0.02))
    >>> len(labctl.Together(labctl.LoadPart(0), play, labctl.Read("temperature")).actions)
    3
    """

    actions: tuple[Action, ...]

    def __init__(self, *actions: Action) -> None:
        object.__setattr__(self, "actions", actions)


Step = Action | Together


def as_action(item: object) -> Action:
    """Refuse whatever a plan has yielded that is no step."""
    if not isinstance(item, Action):
        raise InputError(f"a plan yields steps such as Set and Play(drive), not {item!r:.80}")
    return item


def _number(value: Quantity, unit: str, what: str) -> float:
    if not isinstance(number := in_si(value, unit), Real):
        raise InputError(f"{what} takes a number, not {value!r:.60}")
    return number


def _check_known(names: Sequence[str], units: Mapping[str, str]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in units:
            raise InputError(f"the bench has no channel {name!r:.60}; it has {', '.join(units)}")
