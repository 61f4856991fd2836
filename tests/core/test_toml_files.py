from pathlib import Path

import pytest

from labctl import InputError, RunQueue
from labctl.bench import read_bench_file
from labctl.core.toml_files import parse_toml


@pytest.mark.parametrize("read", [read_bench_file, RunQueue().add_plan], ids=["bench", "plan"])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a" + ".a" * 1000 + " = 1", "more than 30 deep"),
        ("[a" + """ . "b.\\"" .'c'""" * 1000 + "]", "more than 30 deep"),
        ("a = " + "{a = " * 40 + "1" + "}" * 40, "more than 30 deep"),
        ("a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=["key", "table", "inline table", "list"],
)
def test_deep_nesting_is_refused(read, text, reason):
    Path("deep.toml").write_text(text)
    with pytest.raises(InputError, match=reason):
        read("deep.toml")


@pytest.mark.parametrize("line", ['bench = "~\\u0000"', 'every.experiment = "~\\u0000.py"'])
def test_a_path_that_cannot_be_expanded_is_refused(line):
    Path("plan.toml").write_text(f"{line}\n[[run]]")
    with pytest.raises(InputError, match=r"plan\.toml"):
        RunQueue().add_plan("plan.toml")


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_a_text_or_a_comment_are_no_nesting(quote):
    dotted = "a" + ".a" * 100
    assert parse_toml(f"note = {quote}{dotted}{quote} # {dotted}") == {"note": dotted}
