"""The keys that an accelerometer's set-up adds."""

from typing import Annotated, Literal

from pydantic import Field

from labctl.core.parameters import Declared
from labctl.core.units import Fraction, Hertz, Number, Unit, Volts
from labctl.devices.setup import Setup, Terminal

from .model import Accelerometer, BenchErrors, Tolerances


class Calibration(Declared):
    """What a run of `calibrate-readout` found."""

    errors: BenchErrors
    tolerances: Tolerances
    noise: Volts = Field(gt=0)
    hum: Volts = Field(ge=0)


class AccelerometerSetup(Setup):
    default_travel = 0.3
    device: Literal["accelerometer"]
    outputs: tuple[Terminal, Terminal] = ("ao0", "ao1")
    sample_rate: Hertz = Field(125e3, ge=1e3, le=10e6)
    readout_gain: Annotated[float, Unit("V/fF")] = Field(0.1, gt=0)
    readout_noise: Volts = Field(0.01, gt=0)
    """The rms noise of one sample. The extractor's intervals rest on it."""
    readout_hum: Volts = Field(0.001, ge=0)
    """The rms of the noise that is slower than a segment, as mains hum is."""
    tolerances: Tolerances = Tolerances()
    calibration: Calibration | None = None
    """A bench file names its run."""
    model: Accelerometer = Accelerometer()

    @property
    def input_gain(self) -> float:
        """The input is recorded as it is, because `readout_gain` is in volts per femtofarad."""
        return 1.0

    @property
    def has_own_model(self) -> bool:
        return "model" in self.model_fields_set

    @property
    def readout(self) -> Calibration:
        """The readout's errors and noise, as well as they are known."""
        return self.calibration or Calibration(
            errors=BenchErrors(),
            tolerances=self.tolerances,
            noise=self.readout_noise,
            hum=self.readout_hum,
        )


class LotOptions(Declared):
    """The keys of an accelerometer's `simulation`."""

    errors: BenchErrors = BenchErrors()
    hum: Volts = Field(0, ge=0)
    open_share: Fraction = Field(0, ge=0, le=1)
    stuck_share: Fraction = Field(0, ge=0, le=1)
    noise: Volts | None = Field(None, ge=0)
    """The rms noise of one sample. By default it is the set-up's `readout_noise`."""
    gas_factor: Number | None = Field(None, gt=0)
    """The lot's mean, where it is not the model's: leaky parts have more."""
