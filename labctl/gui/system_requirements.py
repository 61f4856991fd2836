"""Checks that the operating system can show the window, and keeps macOS from slowing it."""

import ctypes
import os
import platform
import sys

from labctl.core.errors import LabctlError

# Libraries that Qt's wheel leaves to the system, and their Debian and Ubuntu packages.
_ALWAYS = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
}
_FOR_X11 = {
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}


def prevent_app_nap() -> None:
    """macOS stretches a hidden window's timers to 10 s, which the worker would take for a hang."""
    if platform.system() == "Darwin":
        import appnope

        appnope.nope()


def check_system() -> None:
    """Say what is missing before Qt starts, because Qt itself would abort the process."""
    if sys.platform != "linux":
        return
    plugin = os.environ.get("QT_QPA_PLATFORM")
    if not plugin:
        if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise LabctlError("there is no display for the window; try `labctl demo`")
        plugin = "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
    libraries = _ALWAYS | (_FOR_X11 if plugin == "xcb" else {})
    if missing := {name: package for name, package in libraries.items() if not _loads(name)}:
        raise LabctlError(
            f"Qt needs system libraries that are missing ({', '.join(missing)}). "
            f"On Debian or Ubuntu: sudo apt install {' '.join(missing.values())}"
        )


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
