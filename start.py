"""Sets labctl up in .venv and starts it.

python start.py             open the window, or run the demo where there is no display
python start.py test        run the linters and the tests
python start.py benchmark   measure the speeds
python start.py ARGUMENTS   run `labctl ARGUMENTS`
"""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "labctl-installed"
# Each folder of source code is installed under this name.
SOURCES = {
    "labctl": "labctl",
    "drivers": "labctl_drivers",
    "experiments": "labctl_experiments",
    "sim_backends": "labctl_sim",
}

QT_CHECK = """
import sys
from labctl.gui import check_system
try:
    check_system()
except Exception as error:
    sys.exit(f"Error: {error}")
"""
# import-linter's command has no module to run with -m.
LINT_IMPORTS = "from importlinter.cli import lint_imports_command; lint_imports_command()"


def call(*command, folder=None):
    """Run a command, and leave with its status if it fails."""
    status = subprocess.call([str(part) for part in command], cwd=folder)
    if status:
        sys.exit(status)


def install(extras):
    """Install labctl, unless the checkout's place and its dependencies are unchanged."""
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    digest = hashlib.sha256(recipe + os.fsencode(ROOT)).hexdigest()
    installed = STAMP.read_text().split() if STAMP.exists() and PYTHON.exists() else []
    if {digest, *extras} <= set(installed):
        return
    # Without a stamp, the last attempt may have stopped halfway.
    if not installed:
        print(f"Creating {VENV}", flush=True)
        call(sys.executable, "-m", "venv", VENV)
    print("Installing the dependencies. The first time, this takes a few minutes.", flush=True)
    target = f".[{','.join(extras)}]" if extras else "."
    call(PYTHON, "-m", "pip", "install", "-c", "constraints.txt", "-e", target, folder=ROOT)
    STAMP.write_text(" ".join([digest, *extras]))


def update_stubs():
    """Let editors and mypy find labctl from any folder, through stub packages (PEP 561).

    They cannot follow the import hook with which pip maps the folders to their package names.
    To put the checkout on the path instead would hide a user's own folder named `drivers`.
    """
    places = {"base": VENV, "platbase": VENV}
    packages = Path(sysconfig.get_path("purelib", "venv", places))
    for folder, name in SOURCES.items():
        stubs = packages / f"{name}-stubs"
        wanted = {
            stubs / path.relative_to(ROOT / folder).with_suffix(".pyi"): path
            for path in (ROOT / folder).rglob("*.py")
        }
        for stale in set(stubs.rglob("*.pyi")) - wanted.keys():
            stale.unlink(missing_ok=True)
        for stub, source in wanted.items():
            if not stub.exists() or stub.stat().st_mtime != source.stat().st_mtime:
                stub.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, stub)


def test(pytest_arguments):
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    steps = {
        "Qt's system libraries": ["-c", QT_CHECK],
        "ruff check": ["-m", "ruff", "check", "."],
        "ruff format": ["-m", "ruff", "format", "--check", "."],
        "mypy": ["-m", "mypy", "--strict", *SOURCES],
        "import-linter": ["-c", LINT_IMPORTS],
        "pytest": ["-m", "pytest", "-n", "2", "--dist", "loadfile", *pytest_arguments],
    }
    for name, arguments in steps.items():
        print(f"== {name}", flush=True)
        call(PYTHON, *arguments, folder=ROOT)


def has_display():
    names = ("DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, names))


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("labctl needs Python 3.11 or later; this is " + sys.version.split()[0])
    # Ctrl-C reaches the child too, which must be left the time to make its outputs safe.
    signal.signal(signal.SIGINT, lambda *_: None)
    task = arguments[0] if arguments else ""
    install({"test": ["dev"], "benchmark": ["dev", "peers"]}.get(task, []))
    update_stubs()
    if task == "test":
        test(arguments[1:])
    elif task == "benchmark":
        call(PYTHON, "-m", "benchmarks", *arguments[1:], folder=ROOT)
    else:
        if not arguments and not has_display():
            print("There is no display, so this runs `labctl demo`.", flush=True)
            arguments = ["demo"]
        call(PYTHON, "-P", "-m", "labctl", *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
