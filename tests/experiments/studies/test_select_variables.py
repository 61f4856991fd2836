import numpy as np
import pytest

from labctl import InputError
from labctl.studies.examples import six_of_many

V = np.random.default_rng(1).random((1500, 10))
TABLE = {f"v{n + 1}": column for n, column in enumerate(V.T)} | {"y": six_of_many(V)}


def test_the_example_ranks_as_the_paper_does(study):
    found = study("select-variables", steps=250).results
    assert set(found["ranking"][:2]) == {"v3", "v4"}
    assert found["selected"][2:] in (["v5", "v6", "v1"], ["v6", "v5", "v1"])
    assert found["unexplained"] < 0.02 < 0.8 < found["unexplained_with_given"]
    assert set(found["stability"].values()) == {1}


def test_what_is_redundant_is_dropped(study, write):
    file = write(TABLE | {"v7": V[:, 0] ** 2, "copy": V[:, 3]})
    selected = set(study("select-variables", file=file, target="y", given="v7").results["selected"])
    assert selected - {"v2", "v3", "v5", "v6"} in ({"v4"}, {"copy"})
    assert len(selected) == 5


def test_noise_selects_nothing(study, write):
    file = write({name: column[:200] for name, column in TABLE.items()})
    found = study("select-variables", file=file, target="v10", candidates="v1,v2,v3,v4,v5").results
    assert (found["selected"], len(found["ranking"])) == ([], 5)
    assert "No candidate" in study.warnings


def test_mixed_types_and_several_targets(study, write):
    corner = np.array(["ff", "ss", "None"])[(3 * V[:, 0]).astype(int)]
    table = {
        "serial": [f"P{n}" for n in range(1500)],
        "corner": corner,
        "vdd_V": np.where(V[:, 9] < 0.05, np.nan, V[:, 1]),
        "leak": np.exp(20 * V[:, 2]),
        "idle": V[:, 3],
        "tester": "A",
        "bin": np.where((corner == "None") ^ (V[:, 1] > 0.5), 7, 2),
        "power": np.exp(15 * V[:, 2]),
    }
    file = write(table)
    found = study("select-variables", file=file, target="bin,power", categories="bin").results
    assert set(found["selected"]) == {"corner", "vdd_V", "leak"}
    assert found["accuracy"]["bin"] > 0.9 > 0.6 > found["accuracy_with_given"]["bin"]
    for said in ("serial", "constant: tester", "of its own in vdd_V", "power spans decades"):
        assert said in study.warnings


def test_a_small_effect_shows_beside_a_large_given_one_and_in_an_exhaustive_search(study, write):
    file = write(
        {f"v{n}": V[:, n] for n in range(5)} | {"y": 300 * V[:, 0] + 2 * V[:, 2] + V[:, 4]}
    )
    run = study(
        "select-variables", file=file, target="y", given="v0", keep=1, exhaustive=True, steps=100
    )
    assert run.results["selected"] == run.results["exhaustive_best"] == ["v2"]
    assert run.read("subsets")["variable"][:2].tolist() == ["v2", "v4"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"target": ""}, "name the column"),
        ({"given": "Y"}, "another role"),
        ({"keep": 11}, "only 10 candidates"),
        ({"candidates": "v1,v1"}, "twice"),
    ],
)
def test_bad_input_names_its_cause(study, write, settings, cause):
    with pytest.raises(InputError, match=cause):
        study("select-variables", file=write(TABLE), **{"target": "y"} | settings)
