"""The docs: their commands, scripts, files and links."""

import json
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from labctl.bench import backends, read_bench_file
from labctl.bench.backend import find_backend
from labctl.bench.bench_file import Binding, template_text
from labctl.cli import main
from labctl.cli.run_command import run, typed
from labctl.engine import experiment_names, find_experiment

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    return [text for own, text in found if own == language]


def commands(page, language=""):
    lines = "".join(blocks(page, language)).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("labctl ")]


def labctl(*arguments):
    with pytest.raises(SystemExit) as leaving:
        main(arguments)
    assert leaving.value.code == 0


def test_the_example_experiment_runs_as_its_page_shows(capsys):
    page = "docs/writing-an-experiment.md"
    Path("ring_down.py").write_text(blocks(page, "python")[0], "utf-8")
    labctl(*commands(page, "sh")[0], "--seed=1", "--json")
    results = json.loads(capsys.readouterr().out)["results"]
    assert abs(results["q"] - 1486.5) < 3 * results["q_error"] < 75
    labctl("run", "ring_down.py", "--help")
    assert "Near the resonance." in capsys.readouterr().out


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


@pytest.mark.parametrize(
    "page", ["README.md", "docs/accelerometers.md", "docs/scans-and-queues.md"]
)
def test_its_commands_run(page):
    assert commands(page, "sh")
    for command in commands(page, "sh"):
        labctl(*command)


def test_the_commands_for_the_emulators_run(emulate):
    serve, *others = commands("docs/emulators.md", "sh")
    assert emulate().path.name == serve[-1]
    for command in others:
        labctl(*command, *["--points=21"] * (command[0] == "run"))


def test_commands_on_a_users_own_files_have_valid_settings(bench):
    """They stand in blocks without a language."""
    runs = [each for page in PAGES for each in commands(page) if each[0] == "run"]
    assert len(runs) > 5
    for _, name, *words in runs:
        parser = run.get_command(None, name).make_context(name, words)
        given = {key: value for key, value in typed(parser.params).items() if value is not False}
        assert bench.validate(name, **given).experiment.command_name() == name


def test_the_scripts_run():
    for page in ("README.md", "docs/python.md", "docs/run-file.md", "docs/scans-and-queues.md"):
        exec("\n".join(blocks(page, "python")), {})


def test_the_reference_is_up_to_date():
    made = runpy.run_path(ROOT / "docs/make_reference.py")["page"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == made, "run docs/make_reference.py"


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
