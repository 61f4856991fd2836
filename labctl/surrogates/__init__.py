"""Models of a table of designs or parts, and the studies made on them. See docs/studies.md.

torch loads only for a network, and with `selection`, which is therefore imported by name.
"""

from .comparison import Score, cross_validate
from .desirability import Aim, Goal, Goals
from .families import family
from .forecaster import Forecaster
from .formulas import parse_formula
from .problem import Problem
from .process import Process
from .shapley import shapley_values
from .space import Coverage, Space
from .surrogate import Family, Say, Surrogate
from .tensile import TensileFit, fit_tensile
from .yields import Chances, MonteCarlo

__all__ = [
    "Aim",
    "Chances",
    "Coverage",
    "Family",
    "Forecaster",
    "Goal",
    "Goals",
    "MonteCarlo",
    "Problem",
    "Process",
    "Say",
    "Score",
    "Space",
    "Surrogate",
    "TensileFit",
    "cross_validate",
    "family",
    "fit_tensile",
    "parse_formula",
    "shapley_values",
]
