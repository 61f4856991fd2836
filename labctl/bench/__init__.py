"""The bench: its file, instruments, channels and acquirers, and what keeps it safe."""

from labctl.devices.setup import Setup

from .acquirers.acquirer import Acquirer, Playback, Played, Task
from .channels.channel import Channel
from .config.bench_file import BenchFile, read_bench_file
from .instruments.backend import Backend, Station, backends

__all__ = [
    "Acquirer",
    "Backend",
    "BenchFile",
    "Channel",
    "Playback",
    "Played",
    "Setup",
    "Station",
    "Task",
    "backends",
    "read_bench_file",
]
