"""The worker process, which owns the instruments and the run file. It loads no torch and no Qt."""
