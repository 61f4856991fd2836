"""Turns NI-DAQmx's errors into sentences that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from nidaqmx import errors
from nidaqmx.error_codes import DAQmxErrors as Code

from labctl.core.errors import GapError, InstrumentError

_UNDERFLOW = "its output ran dry: the computer did not keep up, or its cable is out"
_OVERFLOW = "its input overflowed: the computer or its USB bus did not keep up"
_GAPS = {
    Code.SAMPLES_NO_LONGER_AVAILABLE: _OVERFLOW,
    Code.INPUT_FIFO_OVERFLOW: _OVERFLOW,
    Code.INPUT_FIFO_OVERFLOW_2: _OVERFLOW,
    Code.GEN_STOPPED_TO_PREVENT_REGEN_OF_OLD_SAMPLES: _UNDERFLOW,
    Code.OUTPUT_FIFO_UNDERFLOW: _UNDERFLOW,
    Code.OUTPUT_FIFO_UNDERFLOW_2: _UNDERFLOW,
    Code.DAC_UNDERFLOW: _UNDERFLOW,
    # Either may have moved some samples, so neither can be tried again.
    Code.SAMPLES_NOT_YET_AVAILABLE: "its samples stopped coming",
    Code.SAMPLES_CAN_NOT_YET_BE_WRITTEN: "it stopped taking samples",
}
_ADVICE = {
    Code.PAL_RESOURCE_RESERVED: "another program is using it. Close that, or NI MAX's test panel.",
    Code.INVALID_DEVICE_ID: "it is not there. Check its cable, and its name in NI MAX.",
    Code.PHYSICAL_CHAN_DOES_NOT_EXIST: "it lacks the set-up's outputs, input or loopback.",
    Code.SAMP_RATE_TOO_HIGH: "it is too slow with this many channels. Lower the sample_rate.",
}
RESERVED = Code.PAL_RESOURCE_RESERVED
# Cards outside the X Series may not even name the terminal of their clock.
UNSUPPORTED = (
    Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT,
    Code.ATTR_NOT_SUPPORTED,
    Code.INVALID_ATTRIBUTE_VALUE,
    Code.INVALID_ROUTING_SOURCE_TERMINAL_NAME_ROUTING,
    Code.ROUTE_NOT_SUPPORTED_BY_HW_ROUTING,
)


@contextmanager
def explained(device: str) -> Iterator[None]:
    try:
        yield
    except errors.DaqError as error:
        code, card = error.error_code, f"the NI card {device}"
        if code in _GAPS:
            raise GapError(f"{card}: {_GAPS[code]} (error {code})") from None
        text = _ADVICE.get(code) or " ".join(str(error).split())
        if code in UNSUPPORTED:
            text = f"it lacks a setting or a route that an X Series card has. NI-DAQmx says: {text}"
        raise InstrumentError(f"{card}: {text} (error {code})") from None
    except errors.DaqNotSupportedError:
        raise InstrumentError(
            "NI-DAQmx does not exist for this system. Use Windows or Linux."
        ) from None
    except (errors.DaqNotFoundError, errors.DaqFunctionNotSupportedError):
        raise InstrumentError(
            "the NI-DAQmx driver is missing or too old. Install it from ni.com, "
            "or with `python -m nidaqmx installdriver`."
        ) from None
