"""The packaging, and start.py."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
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
    module.VENV = tmp_path / "venv"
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


SCRIPT = """\
import labctl
from labctl_drivers.links import ScpiBackend

reveal_type(labctl.run("sweep").simulated)
reveal_type(labctl.fit_sweep([1.0], [1.0]))
reveal_type(ScpiBackend.__name__)
labctl.Bench().wait(secs=1)
labctl.no_such_name
"""


def as_start_does(start, packages):
    start.main(["--help"])


def as_pip_does(start, packages):
    """A wheel holds what build_py collects. A copy is built, so that the checkout stays clean."""
    for name in start.SOURCES:
        shutil.copytree(ROOT / name, Path("copy", name), ignore=shutil.ignore_patterns("__pyc*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "copy")
    build = [sys.executable, "-c", "import setuptools; setuptools.setup()", "-q", "build_py"]
    subprocess.run([*build, "--build-lib", packages], cwd="copy", check=True)


@pytest.mark.parametrize("install", [as_start_does, as_pip_does])
def test_mypy_finds_the_types_from_a_users_folder(start, install):
    """The environment holds only labctl, so that mypy need not read NumPy and torch."""
    venv.create(start.VENV)
    places = {"base": start.VENV, "platbase": start.VENV}
    install(start, sysconfig.get_path("purelib", "venv", places))
    (folder := Path("user")).mkdir()
    (folder / "script.py").write_text(SCRIPT)
    python = shutil.which("python", path=sysconfig.get_path("scripts", "venv", places))
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "script.py"]
    said = subprocess.run(mypy, cwd=folder, capture_output=True, text=True).stdout
    lines = [line for line in said.splitlines() if "Revealed" in line or "error:" in line]
    expected = ['bool"', 'SweepFit"', 'str"', 'argument "secs"', 'no attribute "no_such_name"']
    assert all(text in line for text, line in zip(expected, lines, strict=False)), said
    assert "Found 2 errors in 1 file" in said


def test_the_stubs_follow_the_source(start, tmp_path):
    start.ROOT, start.SOURCES = tmp_path, {"drivers": "labctl_drivers"}
    Path("drivers").mkdir()
    Path("drivers/old.py").touch()
    start.update_stubs()
    Path("drivers/old.py").rename("drivers/new.py")
    start.update_stubs()
    assert [path.name for path in start.VENV.rglob("*.pyi")] == ["new.pyi"]
