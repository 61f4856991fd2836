"""A new channel, the magnetic field, with a driver whose instrument is a text file."""

from pathlib import Path

import labctl
from labctl.bench import Backend


class MagneticField(labctl.Channel):
    unit, instrument = "T", "magnet"
    get, set = "field", "set_field"
    safe = 0.0


class FileMagnet(Backend):
    """Each level is a line of the file, so a test sees what happened even after a crash."""

    class Options(Backend.Options):
        port: str

    def identity(self):
        return "A magnet in a file"

    def field(self):
        return float(Path(self.options.port).read_text().split()[-1])

    def set_field(self, tesla):
        with Path(self.options.port).open("a") as file:
            print(tesla, file=file)

    def make_safe(self):
        pass
