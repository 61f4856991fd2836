"""Started by the front, which it talks to over standard input and output."""

import os
import signal
import sys
import threading

from labctl.engine.ipc.messages import Pipe

from .server import Server

# Nothing that a driver prints or reads may get among the messages.
pipe = Pipe(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
nowhere = os.open(os.devnull, os.O_RDWR)
os.dup2(nowhere, 0)
os.dup2(2 if sys.stderr else nowhere, 1)
server = Server(pipe)


def terminate(*_: object) -> None:
    """Shut down on another thread, since the one that takes the signal may be holding any lock."""
    threading.Thread(target=server.shut_down, args=("the worker process was told to end",)).start()


signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, terminate)
if not server.serve():
    # Only this frees the port of a call that hangs.
    os._exit(1)
