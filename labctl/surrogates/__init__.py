"""Models that predict the responses of a design or a part from a table. See docs/studies.md.

Start at `surrogate.py`. torch is loaded only when a network is trained.
"""

from .surrogate import Surrogate, SurrogatePrediction

__all__ = ["Surrogate", "SurrogatePrediction"]
