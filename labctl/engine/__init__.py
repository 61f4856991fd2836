"""Experiments and the life of a run.

The front (`Bench`, `Job`) checks the plan, feeds it to the worker and analyses what comes back.
The worker, in `labctl.engine.worker`, owns the instruments and the run file.
"""

from labctl.engine.queue.chaining import carry
from .catalogue import experiment_names, find_experiment
from .experiment import Experiment
from .bench import Bench, replay, resume, run
from labctl.engine.run.job import Job
from labctl.engine.run.options import RunOptions
from labctl.engine.queue.plan_file import QueuedRun
from labctl.engine.plan.preview import Preview
from labctl.engine.queue.runner import QueueRunner, run_plan
from labctl.engine.run.recording import Recording
from .recipe import Recipe
from labctl.engine.queue.run_queue import RunQueue
from labctl.engine.scan.experiment import scannable
from labctl.engine.scan.design import ScanOptions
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
