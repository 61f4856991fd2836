"""The docs: their commands, scripts, files and links."""

import io
import json
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest

from labctl.bench import backends, read_bench_file
from labctl.bench.config.bench_file import Binding, template_text
from labctl.bench.instruments.backend import find_backend
from labctl.cli import main
from labctl.cli.main import labctl as root_command
from labctl.engine import experiment_names, find_experiment
from labctl.studies import examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LEFT_OUT = {
    "labctl run tune-reservoir --scheduler tcp://192.168.1.10:8786": "it names another computer",
    "labctl run train-extractor --method ridge --parts 2000": "test_plugins.py runs it",
}
# These follow a command's own options, and so overrule them.
SMALL = {
    "digits": "--count 30",
    "optimize-design": "--model linear --points 1000",
    "process-window": "--model power-law --draws 100",
    "qualify": "--model power-law --draws 100",
    "select-variables": "--steps 10 --shortlist 2",
    "sweep": "--points 21",
    "tune-reservoir": "--count 40 --trials 5 --verify 0",
}


def blocks(page, language=r"\w*"):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    return [text for own, text in found if re.fullmatch(language, own)]


def in_blocks(page):
    return re.findall(r"(?m)^labctl .*", "".join(blocks(page, "sh|")))


def in_prose(page):
    spans = re.findall(r"`(labctl\s[^`]*)`", page.read_text("utf-8"))
    return list(dict.fromkeys(" ".join(span.split()) for span in spans))


def is_whole(command):
    """Not a command's name alone, and not a synopsis such as `labctl show RUN.h5`."""
    names_only = re.fullmatch(r"labctl (bench )?\w+", command)
    return not (names_only or re.search(r"[ \[][A-Z]{3,}\b", command))


def labctl(*arguments):
    with pytest.raises(SystemExit) as leaving:
        main(arguments)
    assert leaving.value.code == 0, arguments


def sweep_table(rng):
    hertz = np.linspace(31.9e3, 32.1e3, 201)
    response = 1 / (1 + 1800j * (hertz / 32e3 - 1)) + rng.normal(0, 1e-3, (201, 2)) @ [1, 1j]
    return {"frequency (Hz)": hertz, "x (V)": response.real, "y (V)": response.imag}


def decay_table(rng):
    ms = np.arange(4000) / 100
    return {"a": ms, "b": np.exp(-ms / 10) * np.sin(10 * np.pi * ms) + rng.normal(0, 0.01, 4000)}


def results_table(rng):
    x = rng.uniform(examples.ACCELEROMETER_LOW, examples.ACCELEROMETER_HIGH, (30, 8))
    x[:, [1, 2, 4, 5, 6, 7]] = 450, 450, 10, 300, 400, 0.3
    f0, _, pull_in, signal, noise = examples.accelerometer(x).T
    inputs = {"overlap (um)": x[:, 0], "width (um)": x[:, 3]}
    return inputs | {"f0 (Hz)": f0, "pull_in (V)": pull_in, "signal (fF)": signal, "noise": noise}


def chips_table(rng):
    v = rng.random((100, 6))
    named = dict(zip(["vdd", "temperature", "a", "b", "c", "d"], v.T, strict=True))
    return named | {"fom": examples.six_of_many(v)}


def wafer_table(rng):
    sizes = examples.kirigami_samples(9, rng)[0]
    return {"x": np.arange(9) % 3, "y": np.arange(9) // 3, "l": sizes[:, 0], "s": sizes[:, 1]}


def write_specimens(folder):
    """Both the folder of curves and the table of sizes, which share their names."""
    rng = np.random.default_rng(0)
    sizes, responses = examples.kirigami_samples(22, rng)
    table = pd.DataFrame(sizes, [f"S{n}" for n in range(22)], ["l", "s", "lambda", "w"])
    table.to_excel("sizes.xlsx", index_label="specimen")
    folder.mkdir()
    for name, (modulus, limit) in zip(table.index, responses, strict=True):
        strain, stress = examples.tensile_curve(modulus, limit / 100, rng)
        curve = pd.DataFrame({"extension (mm)": 20 * strain, "force (N)": 0.5 * stress})
        curve.to_csv(folder / f"{name}.csv", index=False)


def as_csv(table):
    return lambda path: pd.DataFrame(table(np.random.default_rng(0))).to_csv(path, index=False)


# The user's own files, each made when a command first reads it.
INPUTS = {
    "bench.toml": lambda path: path.write_text(template_text(), "utf-8"),
    "curves": write_specimens,
    "decay.txt": as_csv(decay_table),
    "plan.toml": lambda path: path.write_text(blocks("docs/scans-and-queues.md", "toml")[0]),
    "results.csv": as_csv(results_table),
    "sweep.csv": as_csv(sweep_table),
    "tests.csv": as_csv(chips_table),
    "wafer.csv": as_csv(wafer_table),
}


@pytest.fixture
def shell(monkeypatch, emulated_text, pool_of_one):
    """Runs a page's command. A server serves until the test ends, and a prompt gets Enter."""

    def run(page, command):
        assert not re.search("://|--scheduler", command), "no test may reach an address"
        words = shlex.split(command, comments=True)[1:]
        for before, word in pairwise(words):
            if word.endswith(".py"):
                Path(word).write_text(blocks(page, "python")[0], "utf-8")
            elif word in INPUTS and before not in ("--out", "--csv") and not Path(word).exists():
                INPUTS[word](Path(word))
        if words[:2] == ["bench", "emulate"]:
            if "bench.toml" in words:
                Path("bench.toml").write_text(emulated_text(), "utf-8")
            whole = [sys.executable, "-m", "labctl", *words]
            server = servers.enter_context(subprocess.Popen(whole, stdout=subprocess.PIPE))
            servers.callback(server.kill)
            assert b"Serving" in server.stdout.readline()
        else:
            labctl(*words, *SMALL.get(words[1], "").split() if words[0] == "run" else ())

    monkeypatch.setattr(sys, "stdin", io.StringIO("\n"))
    with ExitStack() as servers:
        yield run


@pytest.mark.parametrize("page", [*filter(in_blocks, PAGES)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_their_order(shell, page):
    for command in in_blocks(page):
        if command not in LEFT_OUT:
            shell(page, command)


IN_PROSE = {command: page for page in PAGES for command in in_prose(page)}


@pytest.mark.parametrize("command", [*filter(is_whole, IN_PROSE)])
def test_a_command_in_a_sentence_runs(shell, command):
    shell(IN_PROSE[command], command)


@pytest.mark.parametrize("synopsis", [each for each in IN_PROSE if not is_whole(each)])
def test_a_synopsis_names_a_command_and_its_options(synopsis):
    command = root_command
    for word in re.sub(r"run [A-Z]+", "run sweep", synopsis).split()[1:]:
        if isinstance(command, click.Group) and re.fullmatch("[a-z-]+", word) and word[0] != "-":
            command = command.get_command(None, word)
            assert command, word
    options = {name for each in command.get_params(click.Context(command)) for name in each.opts}
    assert set(re.findall(r"--[a-z-]+", synopsis)) <= options


def test_what_is_left_out_is_still_in_the_docs():
    assert LEFT_OUT.keys() <= {command for page in PAGES for command in in_blocks(page)}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_a_pages_python_runs(page):
    Path("page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    assert runpy.run_path("page.py")


def test_the_example_experiment_finds_the_beams_q(shell, capsys):
    page = "docs/writing-an-experiment.md"
    shell(page, in_blocks(page)[0] + " --seed=1 --json")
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
