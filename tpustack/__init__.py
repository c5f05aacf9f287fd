"""Run jobs on the TPUs that a tpustack stack built.

job = tpustack.Stack.open("gs://.../outputs.json").submit(["python", "train.py"], num_slices=2)
raise SystemExit(job.wait())
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tpustack.jobs.job import Job, WaitTimeoutError
    from tpustack.jobs.logs import LogLine
    from tpustack.jobs.stack import Stack
    from tpustack.jobs.status import JobStatus
    from tpustack.spec.errors import InputError, TpustackError

__all__ = ["InputError", "Job", "JobStatus", "LogLine", "Stack", "TpustackError", "WaitTimeoutError"]

_HOMES = {
    "InputError": "spec.errors",
    "Job": "jobs.job",
    "JobStatus": "jobs.status",
    "LogLine": "jobs.logs",
    "Stack": "jobs.stack",
    "TpustackError": "spec.errors",
    "WaitTimeoutError": "jobs.job",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `tpustack --help` and the Pulumi program do not load HTTP clients.
    if name not in _HOMES:
        raise AttributeError(f"module 'tpustack' has no attribute {name!r}")
    return getattr(import_module(f"tpustack.{_HOMES[name]}"), name)
