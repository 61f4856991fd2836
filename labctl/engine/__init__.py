"""Experiments and the life of a run.

The front (`Bench`, `Job`) checks the plan, feeds it to the worker and analyses what comes back.
The worker, in `labctl.engine.worker`, owns the instruments and the run file.
"""

from .catalogue import experiment_names, find_experiment
from .experiment import Experiment
from .front import Bench, replay, resume, run
from .job import Job
from .options import RunOptions
from .recording import Recording

__all__ = [
    "Bench",
    "Experiment",
    "Job",
    "Recording",
    "RunOptions",
    "experiment_names",
    "find_experiment",
    "replay",
    "resume",
    "run",
]
