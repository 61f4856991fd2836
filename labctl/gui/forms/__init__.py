"""Forms, made from the fields that an experiment declares."""

from .editors import Entry, Menu, as_typed, dropped_paths
from .form import Form
from .setups import with_setups

__all__ = ["Entry", "Form", "Menu", "as_typed", "dropped_paths", "with_setups"]
