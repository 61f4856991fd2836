"""The keys that a beam's set-up adds."""

import math
from typing import Annotated, Literal

from pydantic import Field

from labctl.core.parameters import Declared
from labctl.core.units import Fraction, Hertz, Number, Radians, Volts
from labctl.devices.setup import OneOrMany, Setup, Terminal

from .model import Beam


class BeamSetup(Setup):
    device: Literal["beam"]
    outputs: Annotated[tuple[Terminal], OneOrMany] = ("ao0",)
    twin: str | None = None
    """A run of `identify`, from which the model and the nominal values follow."""
    twin_travel: Fraction | None = Field(None, gt=0)
    resonance: Hertz = Field(gt=0)
    """The nominal resonance at the usual bias. Experiments take their defaults from it."""
    q: Number = Field(gt=0)
    """The nominal Q at the usual pressure."""
    model: Beam = Beam()

    @property
    def has_own_model(self) -> bool:
        return "model" in self.model_fields_set

    @property
    def known_travel(self) -> float:
        return self.twin_travel or math.inf

    @property
    def travel_is_guessed(self) -> bool:
        """A twin knows the response. Only a calibration or the geometry makes travel of that."""
        return bool(self.twin) and not (self.travel_gain or "gap" in self.model.model_fields_set)

    @property
    def usual_frequency(self) -> float:
        return self.resonance


class ReadoutOptions(Declared):
    """The keys of a beam's `simulation`."""

    readout: Literal["plain", "harsh"] = "plain"
    gain: Volts = 5.0
    """The response to a travel of one gap."""
    phase: Radians = 0.0
    """The angle by which the readout leads the travel at the resonance."""
    noise: Volts = Field(0.02, ge=0)
    feedthrough: Fraction = 0.01
    feedthrough_phase: Radians | None = None
    """By default, it is that of the DAQ's own steps."""
