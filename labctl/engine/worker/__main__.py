"""Started by the front, which it talks to over standard input and output."""

import os
import signal
import sys

from ..messages import Pipe
from .server import Server

# Anything that a driver prints must not end up among the messages.
outgoing = os.fdopen(os.dup(1), "wb")
os.dup2(2 if sys.stderr else os.open(os.devnull, os.O_WRONLY), 1)
server = Server(Pipe(os.fdopen(os.dup(0), "rb"), outgoing))
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, lambda *_: server.shut_down())
server.serve()
