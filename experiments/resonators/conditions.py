"""The parameters for the chamber that most of these experiments have."""

from typing import Annotated

from pydantic import Field

from labctl import Advanced, ChamberKelvin, ChamberPascals

UsualPressure = Annotated[
    ChamberPascals | None, Field(gt=0, description="Default: the set-up's usual pressure.")
]
HeldTemperature = Annotated[
    ChamberKelvin | None,
    Advanced,
    Field(gt=0, description="Default: the one set by hand, or else the heater stays off."),
]
