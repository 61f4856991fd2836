"""Experiments, and the life of a run. docs/architecture.md follows one run through these folders.

`plan` checks the steps, `run` conducts the analysis, `ipc` talks to the worker process, and
`worker` owns the instruments. `resume`, `scan` and `queue` build on single runs.
"""

from labctl.engine.scan.axes_and_ranges import ScanOptions

from .bench import Bench
from .catalogue import experiment_names, find_experiment
from .experiment import Experiment
from .oscilloscope import ScopeSettings
from .plan.preview import Preview
from .queue.chaining import carry
from .queue.plan_file import QueuedRun
from .queue.run_queue import RunQueue
from .queue.runner import QueueRunner, run_plan
from .recipe import Recipe
from .run.job import Job, RunState
from .run.options import RunOptions
from .run.recording import Recording
from .scan.experiment import scannable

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
    "RunState",
    "ScanOptions",
    "ScopeSettings",
    "carry",
    "experiment_names",
    "find_experiment",
    "run_plan",
    "scannable",
]
