"""The docs' examples, the packaging, and start.py."""

import importlib.util
import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import Mock

import pytest

from labctl.bench import backends, read_bench_file
from labctl.bench.backend import find_backend
from labctl.bench.bench_file import Binding, template_text
from labctl.engine import experiment_names, find_experiment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def labctl(*arguments):
    return subprocess.check_output([sys.executable, "-m", "labctl", *arguments], encoding="utf-8")


def test_the_example_experiment_runs_as_its_page_shows():
    page = "docs/writing-an-experiment.md"
    Path("ring_down.py").write_text(blocks(page, "python")[0], "utf-8")
    command = shlex.split(blocks(page, "sh")[0])
    results = json.loads(labctl(*command[1:], "--seed=1", "--json"))["results"]
    assert abs(results["q"] - 1486.5) < 3 * results["q_error"] < 75
    assert "Near the resonance." in labctl("run", "ring_down.py", "--help")


def test_each_drivers_keys_are_documented():
    page = (ROOT / "docs/instruments.md").read_text("utf-8")
    for role, names in backends().items():
        for name in set(names) - {"simulated"}:
            keys = [name, *find_backend(role, name).Options.model_fields]
            assert [key for key in keys if f"`{key}`" not in page] == []
    for role, table in tomllib.loads(blocks("docs/instruments.md", "toml")[0])[
        "instruments"
    ].items():
        assert Binding(**table).options(role).setup


def test_the_readmes_commands_and_the_reading_examples_run():
    for line in blocks("README.md", "sh")[1].splitlines():
        assert labctl(*shlex.split(line, comments=True)[1:])
    for page in ("README.md", "docs/python.md", "docs/run-file.md"):
        subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))], check=True)


def test_the_bench_file_examples_are_valid():
    text = template_text() + blocks("docs/bench-file.md", "toml")[1]
    Path("bench.toml").write_text(text, "utf-8")
    assert read_bench_file("bench.toml").setups["beam"].model.natural_frequency == 100e3
    Path("bench.toml").write_text(blocks("docs/bench-file.md", "toml")[0], "utf-8")
    assert read_bench_file("bench.toml").setups["beam"].limits.drive == 2


@pytest.mark.parametrize("name", experiment_names())
def test_each_parameter_is_documented(name):
    texts = (page.read_text("utf-8") for page in PAGES)
    (page,) = (text for text in texts if f"## `{name}`" in text)
    for spec in find_experiment(name).specs():
        assert spec.help
        assert f"`{spec.name}`" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_a_wheel_would_hold_every_package():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join((name, *path.relative_to(ROOT / folder).parent.parts))
        for name, folder in setuptools["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setuptools["packages"])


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
