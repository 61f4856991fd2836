"""A run, or a form's settings, as the command line or the Python that repeats it."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from keyword import iskeyword
from pathlib import Path
from subprocess import list2cmdline
from typing import Any, Literal, Self
from unicodedata import normalize

from labctl.core.errors import InputError
from labctl.core.parameters import FieldSpec, nones_as_words, plain, without_idle_nones
from labctl.engine.run.options import RunOptions
from labctl.engine.run.request import STORED_OPTIONS
from labctl.engine.scan.axes_and_ranges import ScanOptions, as_text
from labctl.readers.python_data import require_paths
from labctl.storage import Run, load
from labctl.storage.layout import SCAN_PREFIX

from .catalogue import experiment_names, find_experiment

_COMMAND_OPTIONS = ("bench", "experiment", "json", "help", "preview")
_LONGEST_LINE = 88
Shell = Literal["posix", "powershell", "cmd"]
USUAL_SHELL: Shell = "powershell" if sys.platform == "win32" else "posix"

# PowerShell would read 1e3 or -0.50 as a number, but hands a program the text as typed.
_PLAIN_IN_POWERSHELL = re.compile(r"--[\w-]+|-?\d[\d.e+-]*|[\w/][\w./\\:-]*", re.ASCII)
_PLAIN_IN_CMD = re.compile(r"[\w./\\:+-]+")
_SPECIAL_IN_CMD = re.compile(r'[()%!^"<>&|]')


@dataclass(frozen=True)
class Recipe:
    """All that is needed to repeat a run, as a command line or as a script.

    Parameters
    ----------
    experiment : str
        The name of an experiment, or the path of its Python file.
    settings : dict
        The parameters and the run options.
    bench : str
        The path of the bench file. It is empty for the simulated bench.
    replay_of : str
        The path of the recorded run, if the recipe is for a replay.

    Examples
    --------
    >>> labctl.Recipe("sweep", {"points": 61}).settings
    {'points': 61}
    """

    experiment: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    bench: str = ""
    replay_of: str = ""

    @classmethod
    def of(cls, run: Run) -> Self:
        """Make the recipe of a run, from its seed and the settings that differ from the defaults.

        It leaves out `out` and `allow_pull_in`.

        Parameters
        ----------
        run : Run
            The run to repeat.

        Returns
        -------
        Recipe
            The recipe.

        Raises
        ------
        InputError
            The run was given a DataFrame or an array, which no command can name.

        Examples
        --------
        >>> labctl.Recipe.of(run).settings["seed"] == run.seed
        True
        """
        _check_names(run.parameters, f"{run.path} holds a parameter")
        if taken := run.parameters.keys() & {*RunOptions.model_fields, *_COMMAND_OPTIONS}:
            raise InputError(f"{run.path} holds a parameter {min(taken)}, which is a run's option")
        for name in run.given_in_python:
            raise InputError(
                f"no command repeats {run.path.name}: its {name} was given in Python as "
                f"{run.parameters.get(name)}, which the run does not hold"
            )
        # A scan keeps None for what it varies.
        scanned = run.parameters.get("scan") if run.experiment.startswith(SCAN_PREFIX) else None
        parameters = {k: v for k, v in run.parameters.items() if not _is_varied(k, v, scanned)}
        if run.replay_of:
            before = load(run.replay_of).parameters if Path(run.replay_of).is_file() else {}
            changes = {k: v for k, v in parameters.items() if k not in before or v != before[k]}
            return cls(run.experiment, changes, replay_of=run.replay_of)
        defaults = {spec.name: spec.default for spec in _specs(run.source) if not spec.required}
        settings = {k: v for k, v in parameters.items() if k not in defaults or v != defaults[k]}
        settings |= {k: v for k, v in run.options.items() if k in STORED_OPTIONS}
        settings |= {k: v for k in ("sample", "note") if (v := getattr(run, k))}
        # A script's own class has no source. This is what its file would usually be called.
        name = run.source or f"{run.experiment.removeprefix(SCAN_PREFIX).replace('-', '_')}.py"
        return cls(name, settings | {"seed": run.seed}, run.bench_path)

    def command(self, shell: Shell = USUAL_SHELL) -> str:
        """Write the recipe as a command line.

        Parameters
        ----------
        shell : "posix", "powershell" or "cmd"
            The shell whose quoting is used. The default is PowerShell on Windows, and otherwise
            posix.

        Returns
        -------
        str
            The command.

        Examples
        --------
        >>> print(labctl.Recipe("sweep", {"vac": "50 mV"}).command("posix"))
        labctl run sweep --vac '50 mV'
        """
        words = ["replay", self.replay_of] if self.replay_of else ["run", self.experiment]
        for name, value in nones_as_words(self._given()).items():
            flag = f"--{name.replace('_', '-')}"
            for text in _texts(name, value):
                # As a word of its own, a value such as --json would be taken for that option.
                words += [f"{flag}={text}"] if text.startswith("--") else [flag, text]
        return quote_for_shell(["labctl", *words], shell)

    def python(self) -> str:
        """Write the recipe as a Python script.

        Returns
        -------
        str
            The text of the script.

        Examples
        --------
        >>> print(labctl.Recipe("sweep", {"points": 61}).python().splitlines()[2])
        run = labctl.run('sweep', points=61)
        """
        call, first = ("replay", self.replay_of) if self.replay_of else ("run", self.experiment)
        parts = [repr(first), *(f"{name}={value!r}" for name, value in self._given().items())]
        line = f"run = labctl.{call}({', '.join(parts)})"
        if len(line) > _LONGEST_LINE:
            line = f"run = labctl.{call}(\n" + "".join(f"    {part},\n" for part in parts) + ")"
        return f"import labctl\n\n{line}\nprint(run.results)\n"

    def _given(self) -> dict[str, Any]:
        _check_names(self.settings, "there is a setting")
        # In a replay, what is left out stays as recorded, and does not go back to its default.
        specs = _specs("" if self.replay_of else self.experiment)
        require_paths(self.settings, specs)
        given: dict[str, Any] = plain(without_idle_nones(self.settings, specs))
        return given | ({"bench": self.bench} if self.bench else {})


def _specs(name: str) -> tuple[FieldSpec, ...]:
    """Return the fields of a run, but not those of a Python file, which would have to be run."""
    own = find_experiment(name).specs() if name in experiment_names() else ()
    return (*own, *RunOptions.specs(), *ScanOptions.specs())


def _is_varied(name: str, value: Any, scanned: Any) -> bool:
    return value is None and isinstance(scanned, dict) and name in scanned


def _check_names(names: Iterable[str], where: str) -> None:
    """Refuse a name that is no plain word, because quotes cannot protect a name."""
    for name in names:
        if not name.isidentifier() or iskeyword(name) or name != normalize("NFKC", name):
            raise InputError(f"{where} whose name is not a plain word, so it cannot be repeated")


def _texts(name: str, value: Any) -> list[str]:
    if name == "scan":
        axes = ScanOptions.parse({"scan": value}).scan
        return [f"{axis}={as_text(values)}" for axis, values in axes.items()]
    return [str(value).lower() if isinstance(value, bool) else as_text(value)]


def quote_for_shell(words: Sequence[str], shell: Shell) -> str:
    match shell:
        case "posix":
            return shlex.join(words)
        case "powershell":
            return _for_powershell(words)
        case "cmd":
            return " ".join(map(_for_cmd, words))
    raise InputError(f"the shell must be posix, powershell or cmd, not {shell!r}")


def _for_powershell(words: Sequence[str]) -> str:
    if not any(map(_differs_by_version, words)):
        return " ".join(map(_powershell_literal, words))
    # The old way of passing arguments is the only one that every version has.
    line = " ".join(
        _powershell_literal(_prequoted(word) if _differs_by_version(word) else word)
        for word in words
    )
    return f"& {{ $PSNativeCommandArgumentPassing = 'Legacy'; {line} }}"


def _differs_by_version(word: str) -> bool:
    return not word or '"' in word or word.endswith("\\")


def _prequoted(word: str) -> str:
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word)
    return '"' + doubled.replace('"', '""') + '"'


def _powershell_literal(word: str) -> str:
    if _PLAIN_IN_POWERSHELL.fullmatch(word):
        return word
    return "'" + re.sub("['\u2018\u2019\u201a\u201b]", r"\g<0>\g<0>", word) + "'"


def _for_cmd(word: str) -> str:
    if "\n" in word or "\r" in word:
        raise InputError("cmd cannot take a line break in a value: use PowerShell")
    if _PLAIN_IN_CMD.fullmatch(word):
        return word
    # Quotes do not stop %NAME%. Carets do, but only outside quotes, so those get one too.
    quoted = list2cmdline([word])
    return _SPECIAL_IN_CMD.sub(r"^\g<0>", quoted) if _SPECIAL_IN_CMD.search(word) else quoted
