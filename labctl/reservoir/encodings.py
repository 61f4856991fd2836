"""What every way of playing a sample offers."""

from typing import Protocol

from labctl.core.arrays import Complexes, Floats

from .masks import Masks
from .scans import Scans
from .settings import Settings
from .task import Layout


class Encoding(Protocol):
    def symbols(self, sample: Floats, /) -> Floats:
        """From 0 to 1, and linear in the prepared sample.

        They are never negative, so an envelope detector without a resonator would add nothing.
        """

    def features(self, nodes: Complexes, /) -> Floats:
        """A row for each of the sample's targets."""

    def control(self, sample: Floats, /) -> Floats:
        """The same without the device."""

    def prepared(self, sample: Floats, /) -> Floats:
        """As a picture."""

    def maps(self, nodes: Complexes, /) -> Complexes | Floats:
        """As pictures."""


def encoding_for(settings: Settings, layout: Layout, sample_rate: float) -> Encoding:
    from labctl.dsp.filter_design import decimation_for, window_for

    if layout.kind == "images":
        return Scans(settings, layout.shape)
    reach = len(window_for(decimation_for(settings.frequency / sample_rate))) / 2
    return Masks(settings, layout, reach / sample_rate)
