"""Experiments and the life of a run.

The front (`Bench`, `Job`) checks the plan, feeds it to the worker and analyses what comes back.
The worker, in `labctl.engine.worker`, owns the instruments and the run file.
"""

from .carrying import carry
from .catalogue import experiment_names, find_experiment
from .experiment import Experiment
from .front import Bench, replay, resume, run
from .job import Job
from .options import RunOptions
from .plan_file import QueuedRun
from .preview import Preview
from .queue_runner import QueueRunner, run_plan
from .recording import Recording
from .repeating import Recipe
from .run_queue import RunQueue
from .scan import scannable
from .scan_design import ScanOptions
from .scope import ScopeSettings

__all__ = [
    "Bench",
    "Experiment",
    "Job",
    "Preview",
    "QueueRunner",
    "QueuedRun",
    "Recipe",
    "Recording",
    "RunOptions",
    "RunQueue",
    "ScanOptions",
    "ScopeSettings",
    "carry",
    "experiment_names",
    "find_experiment",
    "replay",
    "resume",
    "run",
    "run_plan",
    "scannable",
]
