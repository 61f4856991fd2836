"""labctl: bench software for MEMS resonators and accelerometers.

    import labctl
    run = labctl.run("sweep", vac="0.5 V")
    print(run.results["f0"])

Names load on first use, which keeps the command line quick to start.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:

    def __getattr__(name):
        # `from labctl import core` asks here first, and must find the package instead.
        if (name.startswith("_") and name != "__all__") or find_spec(f"{__name__}.{name}"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".api", __name__), name)

    def __dir__():
        return import_module(".api", __name__).__all__
