"""Forms, made from the fields that an experiment declares."""

from .editors import Entry, Menu, as_typed, dropped_paths
from .form import Form
from .setups import may_use_setup, with_setups

__all__ = ["Entry", "Form", "Menu", "as_typed", "dropped_paths", "may_use_setup", "with_setups"]
