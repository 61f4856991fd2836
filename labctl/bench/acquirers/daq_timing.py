"""The rates, filter lengths and settings of a DAQ's stream. Checking a plan needs them too."""

import math
from typing import NamedTuple

from labctl.bench.instruments.roles import Daq
from labctl.core.drives import Demodulator
from labctl.core.recorded import DECIMATION
from labctl.core.units import check_range
from labctl.devices.setup import Setup

# A block is the delay of a stop and of a live result. The queue is the stall that is survived.
BLOCK_TIME = 0.025
QUEUE_TIME = 0.5
# A demodulator needs room between DC, its frequency and that frequency's image.
CYCLES_PER_SAMPLE = (1 / 2000, 1 / 4)
# A filter's bandwidth times its length in seconds, and its length in rows of its envelope.
_BANDWIDTH_TIME, _ROWS_IN_WINDOW = 0.9216, 3.84
# A filter's length is a whole number of unrolled vector operations.
_WINDOW_MULTIPLE = 64
_LONGEST_WINDOW_TIME = QUEUE_TIME / 2
# A wrong gain is what a loopback is there to find, so it gets the widest range.
_LOOPBACK_RANGE = 10.0


class Filter(NamedTuple):
    """Both numbers count samples."""

    length: int
    row_step: int


def filter_for(demodulator: Demodulator, carrier: float, rate: float) -> Filter:
    """Raises InputError for a bandwidth or a logging rate that is out of reach."""
    spacing: float = max(DECIMATION, math.ceil(rate / demodulator.frequency_for(carrier)))
    name = f"the demodulator {demodulator.name}"
    if bandwidth := demodulator.bandwidth:
        widest = _BANDWIDTH_TIME * rate / (spacing * _ROWS_IN_WINDOW)
        narrowest = min(widest, _BANDWIDTH_TIME / _LONGEST_WINDOW_TIME)
        check_range(f"the bandwidth of {name}", bandwidth, narrowest, widest, "Hz")
        spacing *= widest / bandwidth
    length = _WINDOW_MULTIPLE * math.ceil(spacing * _ROWS_IN_WINDOW / _WINDOW_MULTIPLE)
    if demodulator.rate:
        # More rows than this hold nothing new, and would cost more than the stream can spare.
        check_range(f"the rate of {name}", demodulator.rate, 0, 4 * rate / spacing, "Hz")
        spacing = rate / demodulator.rate
    return Filter(length, round(spacing))


def configure(daq: Daq, setup: Setup, loopback: bool = False) -> None:
    if loopback and setup.loopback:
        daq.configure(setup.sample_rate, setup.outputs, [setup.loopback], _LOOPBACK_RANGE)
    else:
        inputs = [setup.input, *setup.extra_inputs]
        daq.configure(setup.sample_rate, setup.outputs, inputs, setup.input_range)
