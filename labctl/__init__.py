"""labctl: bench software for MEMS resonators and accelerometers.

    import labctl
    run = labctl.run("sweep", vac="0.5 V")
    print(run.results["f0"])

api.py lists the public names. Each is imported on first use, so a program loads only what it needs.
"""

import ast
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:

    @cache
    def _modules_by_name():
        statements = ast.parse(Path(__file__).with_name("api.py").read_bytes()).body
        imports = (each for each in statements if isinstance(each, ast.ImportFrom))
        return {alias.name: each.module for each in imports for alias in each.names}

    def __getattr__(name):
        if name == "__all__":
            return __dir__()
        if module := _modules_by_name().get(name):
            value = getattr(__import__(module, globals(), fromlist=[name], level=1), name)
            return globals().setdefault(name, value)
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted(_modules_by_name())
