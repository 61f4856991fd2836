"""A lab's own package, made of the examples in the docs and of nothing else."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomlkit

import labctl

DOCS = Path(__file__).parents[1] / "docs"
PAGES = ("writing-an-experiment.md", "writing-a-driver.md", "writing-an-estimator.md")


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


@pytest.fixture
def command(tmp_path):
    """`labctl`, with that package installed as pip would leave it."""
    site, sections = tmp_path / "site", []
    for page in PAGES:
        ((group, points),) = tomllib.loads(block(page, "toml"))["project"]["entry-points"].items()
        ((name, target),) = points.items()
        module = site.joinpath(*target.partition(":")[0].split(".")).with_suffix(".py")
        module.parent.mkdir(parents=True, exist_ok=True)
        with module.open("a", encoding="utf-8") as file:
            file.write(block(page, "python"))
        sections.append(f"[{group}]\n{name} = {target}\n")
    (info := site / "my_lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text("".join(sections))

    def run(*arguments):
        whole = [sys.executable, "-m", "labctl", *map(str, arguments), "--json"]
        printed = subprocess.check_output(whole, env=os.environ | {"PYTHONPATH": str(site)})
        return json.loads(printed)

    return run


def test_its_experiment_runs_on_its_driver(command, emulate):
    emulation = emulate()
    text = emulation.path.read_text("utf-8")
    bench = tomllib.loads(text)["instruments"]["bias"]
    document = tomlkit.parse(text)
    document["instruments"]["bias"] = {
        "backend": "my-source",
        "address": bench["address"],
        "visa": "@py",
    }
    emulation.path.write_text(tomlkit.dumps(document), "utf-8")
    found = command("run", "ring-down", "--bench", emulation.path, "--seed", 1)
    assert abs(found["results"]["q"] - 1486.5) < 3 * found["results"]["q_error"] < 75
    assert (max(emulation.levels("bias")), emulation.levels("bias")[-1]) == (30, 0)


def test_its_estimator_is_calibrated_stored_and_used(command):
    trained = command(*shlex.split(block(PAGES[2], "sh"))[1:], "--seed", 1)
    assert trained["results"]["coverage"] == pytest.approx(0.95, abs=0.01)
    lot = command("run", "accelerometer-test", "--extractor", trained["file"], "--seed", 1)
    assert lot["results"]["nrmse"] == pytest.approx(lot["results"]["nrmse_linear"], rel=0.3)
    with pytest.raises(labctl.InputError, match="ridge is not installed"):
        labctl.run("accelerometer-test", extractor=trained["file"])
