import math
from typing import Literal

import numpy as np
import pytest
from pydantic import Field

from labctl import Carrier, DriveVolts, Hertz, InputError, Levels, Result
from labctl.core.parameters import Declared
from labctl.core.results import readable


class Settings(Declared):
    start: Hertz | None = None
    """Where to begin."""
    vac: DriveVolts = Field(0.5, gt=0)
    way: Literal["up", "down"] = "up"


def test_a_declaration_gives_units_help_choices_and_limits():
    start, vac, way = Settings.specs()
    assert (start.kind, start.unit, start.help) == (float, "Hz", "Where to begin.")
    assert (vac.limit, vac.default_text) == ("drive", "500 mV")
    assert way.choices == ("up", "down")
    assert Settings.parse({"start": "1 kHz"}).start == 1000


@pytest.mark.parametrize("bad", [math.nan, math.inf, "1e999", -1, "1 Hz", True, None, [1]])
def test_a_bad_value_is_refused_by_name(bad):
    with pytest.raises(InputError) as refusal:
        Settings.parse({"vac": bad})
    assert list(refusal.value.fields) == ["vac"]


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean start"):
        Settings.parse({"strat": 1})


def test_results_report_numbers_but_not_arrays():
    class Fit(Result):
        f0: Hertz
        f0_error: Hertz
        q: float
        curve: np.ndarray

    fit = Fit(f0=5129.84, f0_error=2.2, q=math.nan, curve=np.zeros(3))
    assert fit.values() == {"f0": 5129.84, "f0_error": 2.2, "q": None}
    assert readable(fit.values(), fit.units()) == {"f0": "5.1298 ± 0.0022 kHz"}


@pytest.mark.parametrize(
    ("volts", "durations"), [([], 1), ([math.nan], 1), ([1], 0), ([1], math.inf), ([1, 2], [1])]
)
def test_a_malformed_drive_is_refused(volts, durations):
    with pytest.raises(InputError):
        Carrier(1e5, volts, durations)
    with pytest.raises(InputError):
        Levels(volts, durations)
