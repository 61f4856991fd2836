import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labctl
from labctl.cli import main
from labctl.engine.recipe import quote_for_shell

AWKWARD = [
    *[
        "5 mbar",
        "it's",
        "\u2018so\u2019",
        'say "a b"',
        '"',
        "",
        "C:\\a b\\",
        'a\\"b',
        "$HOME `x` $(y)",
    ],
    *["%PATH%", "a&b|c>d", "1,2", "@x", "#", "~", "*", "é", "-0.50", "1e-06", "-x.y", "a;b", "1kb"],
]
ECHO = ["-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]


@pytest.mark.parametrize(
    ("shell", "program"),
    [("posix", "sh"), ("powershell", "pwsh"), ("powershell", "powershell"), ("cmd", "cmd")],
)
def test_a_real_shell_hands_on_each_word(shell, program):
    if not shutil.which(program) or not re.fullmatch(r"[\w./\\:-]+", sys.executable):
        pytest.skip(f"needs {program}, and Python at a plain path")
    for words in (
        AWKWARD,
        [word for word in AWKWARD if word[-1:] not in '"\\' and '"' not in word],
    ):
        line = quote_for_shell([sys.executable, *ECHO, *words], shell)
        command = line if shell == "cmd" else [program, "-c", line]
        assert json.loads(subprocess.check_output(command, shell=shell == "cmd")) == words


@given(st.text('a %!^"&|<>()', min_size=1))
def test_cmd_sees_no_bare_special_character(word):
    line = quote_for_shell([word], "cmd")
    assert not re.search(r"[%!&|<>()]", re.sub(r"\^.", "", line))
    assert shlex.split(re.sub(r"\^(.)", r"\1", line)) == [word]


def test_the_command_and_the_python_repeat_a_run(bench, capsys):
    given = {"points": 4, "vac": "70 mV", "note": '--json "é"\nit\'s', "nominal_f0": 189e3}
    run = bench.run("amplitude-sweep", **given, allow_pull_in=True, out="first.h5")
    recipe = labctl.Recipe.of(run)
    assert recipe.settings.keys() == {*given, "seed"}
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(recipe.command("posix"))[1:], "--out", "second.h5"])
    exec(recipe.python(), script := {})
    for again in (labctl.load("second.h5"), script["run"]):
        assert labctl.Recipe.of(again) == recipe
        assert again.parameters == run.parameters
    with pytest.raises(labctl.InputError, match="line break"):
        recipe.command("cmd")


def test_a_replay_is_repeated_as_a_replay(bench):
    run = bench.run("sweep", points=9, dwell=0.01)
    recipe = labctl.Recipe.of(labctl.replay(run.path, average=0.5))
    words = ["labctl", "replay", str(run.path), "--average", "0.5"]
    assert shlex.split(recipe.command("posix")) == words


BIASED = """
from labctl import Experiment, Result, Wait

class Seen(Result):
    is_none: bool

class Biased(Experiment):
    vdc: float | None = 30.0

    def plan(self):
        yield Wait(0.01)

    def analyse(self, recording):
        list(recording)
        yield Seen(is_none=self.vdc is None)
"""


def test_a_parameter_given_as_none_is_repeated(bench):
    Path("biased.py").write_text(BIASED)
    recipe = labctl.Recipe.of(bench.run("biased.py", vdc=None))
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(recipe.command("posix"))[1:], "--out", "second.h5"])
    exec(recipe.python(), script := {})
    for again in (labctl.load("second.h5"), script["run"]):
        assert again.parameters == {"vdc": None}
    (queue := labctl.RunQueue()).add("biased.py", {"vdc": None})
    queue.save_plan("plan.toml")
    assert labctl.RunQueue().add_plan("plan.toml").runs[0].settings == {"vdc": None}


def rewrite(run, attribute, **values):
    with h5py.File(run.path, "r+") as file:
        file.attrs[attribute] = json.dumps(json.loads(file.attrs[attribute]) | values)


@pytest.mark.parametrize("name", ["x=print('code'), y", "allow_pull_in", "scheduler", "bench"])
@pytest.mark.parametrize("language", ["python", "posix"])
def test_a_stored_name_becomes_neither_code_nor_an_option(bench, capsys, name, language):
    rewrite(run := bench.run("amplitude-sweep", points=2), "parameters", **{name: True})
    with pytest.raises(SystemExit, match="1"):
        main(["show", str(run.path), "--as", language])
    printed = capsys.readouterr()
    assert (printed.out, run.path.name in printed.err) == ("", True)


def test_stored_options_that_steer_are_not_repeated(bench):
    run = bench.run("amplitude-sweep", points=2)
    rewrite(run, "options", allow_pull_in=True, scheduler="tcp://127.0.0.1:1")
    assert labctl.Recipe.of(labctl.load(run.path)).settings.keys() == {"points", "seed"}
