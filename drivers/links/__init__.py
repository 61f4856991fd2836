"""What drivers of message-based instruments are built on. See docs/writing-a-driver.md."""

from .link import Link
from .scpi import ScpiBackend
from .serial_port import SerialBackend
from .visa import VisaBackend

__all__ = ["Link", "ScpiBackend", "SerialBackend", "VisaBackend"]
