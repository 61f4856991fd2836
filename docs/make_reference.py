"""Writes reference.md from the experiments' declarations: python docs/make_reference.py"""

from pathlib import Path

from labctl.engine import RunOptions, ScanOptions, experiment_names, find_experiment

HEADING = """# Reference

Every parameter, as `labctl run NAME --help` gives it. On the command line, `a_b` is `--a-b`.
[Experiments](experiments.md) leads to the methods and results.
`python docs/make_reference.py` writes this page.
"""


def section(title, text, specs):
    rows = ["| Parameter | Default | Meaning |", "|---|---|---|"]
    for spec in specs:
        default = "required" if spec.required else spec.default_text.replace(",", ", ")
        choices = f" One of {', '.join(spec.choices)}." if spec.choices else ""
        meaning = (spec.help + choices).replace("|", r"\|").replace("*", r"\*")
        rows.append(f"| `{spec.name}` | {default} | {meaning} |")
    return f"\n## {title}\n\n{text}\n\n" + "\n".join(rows) + "\n"


def page():
    options = [*RunOptions.specs(), *ScanOptions.specs()]
    sections = [section("Every run", "These go with any experiment.", options)]
    for name in experiment_names():
        kind = find_experiment(name)
        if kind.__module__.startswith("labctl_experiments."):
            sections.append(section(name, kind.summary(), kind.specs()))
    return HEADING + "".join(sections)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), "utf-8", newline="\n")
