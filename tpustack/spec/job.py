"""A job as its user asks for it, and where in a stack it can run."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError

from tpustack.spec.errors import InputError, suggest
from tpustack.spec.fields import Choice, Duration, Image, Model, Tpu, matching
from tpustack.spec.outputs import PoolOutput, StackOutputs, TeamOutput
from tpustack.spec.problems import problems_in

MAX_NAME_LENGTH = 40
"""JobSet names pods NAME-slice-SLICE-HOST-xxxxx, in at most 63 characters."""

_MAX_TEXT_BYTES = 128 * 1024 - 1024  # Linux starts no process with a longer argument or variable.


def check_job_name(name: str) -> str:
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a job's name has at most {MAX_NAME_LENGTH} characters, and this has {len(name)}.")
    if not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", name):
        raise InputError(
            f"{name!r} is not a job's name: use lower-case letters, digits and inner hyphens, and start with a letter."
        )
    return name


def _check_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("a process cannot be given a NUL character.")
    if len(text.encode()) > _MAX_TEXT_BYTES:
        raise ValueError(f"a process takes at most {_MAX_TEXT_BYTES // 1024} KiB in one value. Put it in a file.")
    return text


_Text = Annotated[str, AfterValidator(_check_text)]
_Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]


class JobSpec(Model):
    name: Annotated[str, AfterValidator(check_job_name)]
    argv: tuple[_Text, ...] = ()
    """A program and its arguments, which no shell reads."""
    command: _Text | None = None
    """A shell script instead."""
    team: str | None = None
    pool: str | None = None
    tpu_type: Tpu | None = None
    num_slices: int = Field(1, ge=1)
    image: Image | None = None
    env: dict[_Variable, _Text] = {}
    priority: Annotated[str, Choice] = "medium"
    max_restarts: int = Field(0, ge=0, le=1_000_000)
    max_runtime: Duration | None = None

    @classmethod
    def parse(cls, **values: Any) -> Self:
        """Like the constructor, but its errors are for people."""
        try:
            job = cls(**values)
        except ValidationError as error:
            lines = (f"{_flag(str(path[0]))}: {why}" for path, why in problems_in(error, cls))
            raise InputError("\n".join(lines)) from None
        if not (job.argv[0] if job.argv else job.command or "").strip():
            raise InputError("there is no command to run. Give one after `--`, or as --command TEXT.")
        return job


@dataclass(frozen=True)
class Placement:
    team_name: str
    team: TeamOutput
    pool_name: str
    pool: PoolOutput


def place(job: JobSpec, outputs: StackOutputs) -> Placement:
    """Kueue would queue some impossible jobs for ever, so they are refused here."""
    cluster = outputs.require_cluster()
    if not job.team and len(outputs.teams) > 1:
        raise InputError(f"say which team this job is for, with --team. Choose from: {', '.join(outputs.teams)}.")
    team_name = job.team or next(iter(outputs.teams))
    team = outputs.require_team(team_name)
    if job.priority not in cluster.priorities:
        priorities = sorted(cluster.priorities, key=lambda name: cluster.priorities[name])
        raise InputError(f"there is no priority {job.priority}. {suggest(job.priority, priorities)}")

    pool_name = _choose_pool(job, outputs)
    pool = cluster.pools[pool_name]
    if job.num_slices > pool.slices:
        raise InputError(f"the job needs {job.num_slices} slices, and pool {pool_name} has {pool.slices}.")
    if job.num_slices > 1 and not pool.tpu.multi_host:
        raise InputError(f"GKE joins only multi-host slices into one job, and {pool.tpu} is a single host.")
    return Placement(team_name, team, pool_name, pool)


def _choose_pool(job: JobSpec, outputs: StackOutputs) -> str:
    cluster = outputs.require_cluster()
    if job.pool in cluster.cpu_pools:
        raise InputError(f"{job.pool} is a CPU pool, and submit runs jobs on TPUs. {suggest('', cluster.pools)}")
    if job.pool and job.pool not in cluster.pools:
        raise InputError(f"the stack {outputs.name} has no pool {job.pool}. {suggest(job.pool, cluster.pools)}")

    named = {name: pool for name, pool in cluster.pools.items() if job.pool in (None, name)}
    fitting = {name: pool for name, pool in named.items() if job.tpu_type in (None, pool.tpu)}
    if len(fitting) == 1:
        return next(iter(fitting))
    listed = ", ".join(f"{name} ({pool.slices} x {pool.tpu})" for name, pool in (fitting or named).items())
    if fitting:
        raise InputError(f"say which pool to run on, with --pool. Choose from: {listed}.")
    if named:
        raise InputError(f"there is no {job.tpu_type} in {listed}.")
    raise InputError(f"the stack {outputs.name} has no TPU pools.")


def _flag(field: str) -> str:
    return "the command" if field == "argv" else "--" + re.sub(r"_|(?=[A-Z])", "-", field).lower()
