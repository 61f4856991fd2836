"""A command's words as one line, so that a shell hands each on unchanged."""

import re
import shlex
import sys
from collections.abc import Sequence
from subprocess import list2cmdline
from typing import Literal

from labctl.core.errors import InputError

Shell = Literal["posix", "powershell", "cmd"]
USUAL_SHELL: Shell = "powershell" if sys.platform == "win32" else "posix"

# PowerShell would read 1e3 or -0.50 as a number, but hands a program the text as typed.
_PLAIN_IN_POWERSHELL = re.compile(r"--[\w-]+|-?\d[\d.e+-]*|[\w/][\w./\\:-]*", re.ASCII)
_PLAIN_IN_CMD = re.compile(r"[\w./\\:+-]+")
_SPECIAL_IN_CMD = re.compile(r'[()%!^"<>&|]')


def join(words: Sequence[str], shell: Shell) -> str:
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
