"""The public names: how they load, what their docstrings hold, and whether the examples run."""

import doctest
import inspect
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import labctl

DOCS = Path(__file__).parents[1] / "docs"
maker = SimpleNamespace(**runpy.run_path(DOCS / "make_api.py"))
OBJECTS = maker.public_objects()
MANUAL = "".join(p.read_text("utf-8") for p in DOCS.glob("*.md") if p.name != "api.md")
# Users call the methods of these. Those of the other classes are mostly there to be overridden.
CALLED = ("Bench", "Extractor", "Job", "QueueRunner", "Recipe", "Run", "RunQueue", "Surrogate")
METHODS = {
    f"{owner}.{name}": member
    for owner in CALLED
    for name, member in inspect.getmembers(OBJECTS[owner], inspect.isroutine)
    if not name.startswith("_") and re.search(rf"[`.]{name}\(", MANUAL)
}
# The manual's `start` is that of a Bench or a QueueRunner.
del METHODS["Job.start"]
EVERYTHING = OBJECTS | {
    f"{owner}.{name}": member
    for owner, thing in OBJECTS.items()
    for name, member in maker.members(thing).items()
}


def test_a_name_loads_on_first_use_and_editors_see_the_same_names():
    code = "import labctl, sys; assert 'numpy' not in sys.modules; labctl.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "torch", "matplotlib", "labctl.fitting"} & set(loaded)
    assert sorted(labctl.api.__all__) == labctl.__all__ == dir(labctl)
    assert all(getattr(labctl, name) is getattr(labctl.api, name) for name in labctl.__all__)
    assert not hasattr(labctl, "no_such_name")


@pytest.mark.parametrize("name", OBJECTS | METHODS)
def test_a_docstring_has_parameters_a_return_value_and_an_example(name):
    thing = (OBJECTS | METHODS)[name]
    sections = maker.sections(thing)
    assert sections[""]
    wanted = {each.name for each in maker.parameters(thing)}
    if isinstance(thing, type):
        # Only labctl makes a Recording, and it has no attributes.
        assert not wanted or name == "Recording" or sections.keys() & {"Parameters", "Attributes"}
    else:
        heads = re.findall(r"(?m)^\S[^:\n]*", sections.get("Parameters", ""))
        assert set(re.findall(r"\w+", " ".join(heads))) == wanted
        returns = inspect.signature(thing).return_annotation is not None
        assert not returns or sections.keys() & {"Returns", "Yields"}
    # The example of a class may show its methods together.
    owner, _, method = name.partition(".")
    shared = maker.sections(OBJECTS[owner]).get("Examples", "") if name in METHODS else ""
    assert ">>>" in sections.get("Examples", "") or f".{method}(" in shared


@pytest.fixture(scope="module")
def sweep(shared_bench, tmp_path_factory):
    """This is the run that the page makes before its examples."""
    folder = tmp_path_factory.mktemp("runs")
    return shared_bench[0].run("sweep", points=9, dwell=0.01, seed=1, out=folder).path


@pytest.mark.parametrize("name", [n for n in EVERYTHING if ">>>" in (EVERYTHING[n].__doc__ or "")])
def test_an_example_runs(name, bench, sweep, pool_of_one):
    run = labctl.load(shutil.copy(sweep, "sweep.h5"))
    names = {"__name__": "example", "labctl": labctl, "np": np, "bench": bench, "run": run}
    thing = EVERYTHING[name]
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, name, None, 0)
    try:
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0
    finally:
        bench.outputs_off().result()


def test_the_page_is_up_to_date():
    assert (DOCS / "api.md").read_text("utf-8") == maker.page(), "run docs/make_api.py"
