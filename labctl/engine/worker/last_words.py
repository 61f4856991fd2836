"""Tells the user what is still on, when the program that would have said so has gone."""

import subprocess
import sys
from contextlib import suppress

# The flags ask for an error's icon, and for a box that stays above all other windows.
_MESSAGE_BOX = (
    "import ctypes, sys; ctypes.windll.user32.MessageBoxW(0, sys.argv[1], 'labctl', 4112)"
)


def tell_user(lines: list[str], program_is_alive: bool) -> None:
    with suppress(OSError):
        for text in lines:
            print(f"labctl: {text}", file=sys.stderr, flush=True)
    # On Windows the worker's console is hidden. The box waits for a click, in its own process.
    if lines and sys.platform == "win32" and not program_is_alive:
        subprocess.Popen([sys.executable, "-Ic", _MESSAGE_BOX, "\n".join(lines)])
