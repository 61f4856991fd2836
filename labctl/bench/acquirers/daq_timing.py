"""The rates, filter lengths and settings of a DAQ's stream. Checking a plan needs them too."""

from typing import NamedTuple

from labctl.bench.instruments.roles import Daq
from labctl.core.arrays import Floats
from labctl.core.drives import Demodulator
from labctl.core.units import check_range
from labctl.devices.setup import Setup
from labctl.dsp.filter_design import (
    BANDWIDTH_TIMES_WINDOW,
    ROWS_IN_WINDOW,
    decimation_for,
    window_for,
)

# A block is the delay of a stop and of a live result. The queue is the stall that is survived.
BLOCK_TIME = 0.025
QUEUE_TIME = 0.5
# A demodulator needs room between DC, its frequency and that frequency's image.
CYCLES_PER_SAMPLE = (1 / 2000, 1 / 4)
_LONGEST_WINDOW_TIME = QUEUE_TIME / 2
# A wrong gain is what a loopback is there to find, so it gets the widest range.
_LOOPBACK_RANGE = 10.0


class Filter(NamedTuple):
    window: Floats
    row_step: int
    """The samples from one row of the envelope to the next."""


def filter_for(demodulator: Demodulator, carrier: float, rate: float) -> Filter:
    """Design a demodulator's filter, or refuse a bandwidth or a rate that is out of reach."""
    spacing: float = decimation_for(demodulator.frequency_for(carrier) / rate)
    name = f"the demodulator {demodulator.name}"
    if bandwidth := demodulator.bandwidth:
        widest = BANDWIDTH_TIMES_WINDOW * rate / (spacing * ROWS_IN_WINDOW)
        narrowest = min(widest, BANDWIDTH_TIMES_WINDOW / _LONGEST_WINDOW_TIME)
        check_range(f"the bandwidth of {name}", bandwidth, narrowest, widest * (1 + 1e-9), "Hz")
        spacing *= widest / bandwidth
    # More rows than this hold nothing new, and would cost more than the stream can spare.
    check_range(f"the rate of {name}", demodulator.rate or 0, 0, 4 * rate / spacing, "Hz")
    return Filter(
        window_for(spacing), round(rate / demodulator.rate if demodulator.rate else spacing)
    )


def configure(daq: Daq, setup: Setup, loopback: bool = False) -> None:
    if loopback and setup.loopback:
        daq.configure(setup.sample_rate, setup.outputs, [setup.loopback], _LOOPBACK_RANGE)
    else:
        inputs = [setup.input, *setup.extra_inputs]
        daq.configure(setup.sample_rate, setup.outputs, inputs, setup.input_range)
