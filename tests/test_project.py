"""The packaging, and start.py."""

import importlib.util
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path
from unittest.mock import Mock

import grimp
import pytest

ROOT = Path(__file__).parents[1]


def test_a_wheel_would_hold_every_package():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join((name, *path.relative_to(ROOT / folder).parent.parts))
        for name, folder in setuptools["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setuptools["packages"])


def test_no_module_is_in_an_import_cycle():
    """Imports inside functions and for type checking count too."""
    packages = "labctl", "labctl_drivers", "labctl_experiments", "labctl_sim"
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(packages) < imports.keys()
    # This raises a CycleError that names the modules.
    TopologicalSorter(imports).prepare()


@pytest.fixture
def start(tmp_path, monkeypatch):
    """start.py, with its commands recorded in place of being run."""
    spec = importlib.util.spec_from_file_location("start", ROOT / "start.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.call, module.signal = Mock(), Mock()
    module.STAMP, module.PYTHON = tmp_path / "stamp", Path(sys.executable)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    return module


def test_start_installs_only_when_it_must(start):
    def installs(*arguments):
        start.call.reset_mock()
        start.main(list(arguments))
        return [call.args[-1] for call in start.call.call_args_list if "pip" in call.args]

    assert [installs(), installs(), installs("test"), installs()] == [["."], [], [".[dev]"], []]
    start.STAMP.write_text("another digest")
    assert installs() == ["."]


@pytest.mark.parametrize(("display", "last"), [(True, "labctl"), (False, "demo")])
def test_start_runs_the_demo_without_a_display(start, display, last):
    start.has_display = lambda: display
    start.main([])
    assert start.call.call_args.args[-1] == last
