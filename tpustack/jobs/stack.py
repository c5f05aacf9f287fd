"""A stack, as its researchers see it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar, Unpack

from tpustack.clients.http import RefusedError
from tpustack.clients.kubernetes import JOBS, JOBSETS, PODS, WORKLOADS, Kind, Kubernetes, Object, holds
from tpustack.clients.outputs import load_outputs
from tpustack.jobs.job import Job
from tpustack.jobs.logs import HostChoice, LogLine, archived_lines
from tpustack.jobs.status import JobStatus, status_of
from tpustack.jobs.submit import JobOptions, Submission
from tpustack.manifests.jobset import JOB_LABEL
from tpustack.spec.errors import InputError
from tpustack.spec.job import check_job_name
from tpustack.spec.outputs import StackOutputs

T = TypeVar("T")

_LOG_RETENTION = timedelta(days=30)


class NoSuchJobError(InputError):
    pass


class Stack:
    def __init__(self, outputs: StackOutputs) -> None:
        self.outputs = outputs

    @classmethod
    def open(cls, reference: str | Path | None = None) -> Self:
        """From the gs:// URL of its outputs, an outputs file or a Pulumi stack's name. By default, TPUSTACK_STACK."""
        return cls(load_outputs(str(reference) if reference else None))

    @cached_property
    def cluster(self) -> Kubernetes:
        return Kubernetes.connect(self.outputs.require_cluster().endpoint)

    def submit(self, command: str | Sequence[str], **options: Unpack[JobOptions]) -> Job:
        """Queues `command` on every host: text for a shell, or a program and its arguments."""
        submission = Submission(self.outputs, command, options)
        return Job(self.outputs, self.cluster, submission.send(self.cluster))

    def dry_run(self, command: str | Sequence[str], **options: Unpack[JobOptions]) -> list[Object]:
        """What `submit` would create. It needs no credentials and opens no connection."""
        return [Submission(self.outputs, command, options).manifest()]

    def job(self, name: str, team: str | None = None) -> Job:
        """The job with exactly this name."""
        check_job_name(name)
        answers = self._ask_teams(team, lambda namespace: self.cluster.get(JOBSETS, namespace, name))
        found = {
            owner: jobset
            for owner, jobset in answers.items()
            if jobset and JOB_LABEL in jobset["metadata"].get("labels", {})
        }
        if not found:
            raise NoSuchJobError(f"there is no job called {name}. `tpustack jobs` lists them.")
        if len(found) > 1:
            raise InputError(f"teams {' and '.join(found)} each have a job called {name}. Choose with --team.")
        return Job(self.outputs, self.cluster, *found.values())

    def jobs(self, team: str | None = None) -> list[JobStatus]:
        """The jobs of one team, or of all that the user may see, oldest first."""
        found = [status for statuses in self._ask_teams(team, self._statuses).values() for status in statuses]
        return sorted(found, key=lambda status: (status.created, status.name))

    def archived_logs(
        self, name: str, team: str | None = None, *, slice: int | None = 0, host: int | None = 0
    ) -> Iterator[LogLine]:
        """From Cloud Logging, for a job that was cancelled or has expired: every run of that name in 30 days."""
        since, choice = datetime.now(UTC) - _LOG_RETENTION, HostChoice(slice, host)
        for owner in self._teams(team):
            yield from archived_lines(self.outputs, owner, check_job_name(name), since, choice)

    def _statuses(self, namespace: str) -> list[JobStatus]:
        """A few requests, however many jobs there are."""
        jobsets = self.cluster.find(JOBSETS, namespace, JOB_LABEL).objects
        workloads = {
            workload["metadata"].get("labels", {}).get("kueue.x-k8s.io/job-uid"): workload
            for workload in self.cluster.find(WORKLOADS, namespace).objects
        }
        pods = self._parts(PODS, namespace, "status.phase!=Running,status.phase!=Succeeded")
        any_failed = any(holds(jobset, "Failed") for jobset in jobsets)
        slice_jobs = self._parts(JOBS, namespace) if any_failed else {}

        def status(jobset: Object) -> JobStatus:
            name, uid = jobset["metadata"]["name"], jobset["metadata"]["uid"]
            return status_of(self.outputs, jobset, workloads.get(uid), slice_jobs.get(name, ()), pods.get(name, ()))

        return [status(jobset) for jobset in jobsets]

    def _parts(self, kind: Kind, namespace: str, fields: str = "") -> dict[str, list[Object]]:
        by_job = defaultdict(list)
        for part in self.cluster.find(kind, namespace, JOB_LABEL, fields).objects:
            by_job[part["metadata"]["labels"][JOB_LABEL]].append(part)
        return by_job

    def _ask_teams(self, team: str | None, ask: Callable[[str], T]) -> dict[str, T]:
        """Each team's answer. A member may look only into their own teams' namespaces, so the others are left out."""
        answers: dict[str, T] = {}
        refusals: list[RefusedError] = []
        for name in self._teams(team):
            try:
                answers[name] = ask(self.outputs.teams[name].namespace)
            except RefusedError as error:
                if error.status != 403:
                    raise
                refusals.append(error)
        if not answers:
            raise refusals[0]
        return answers

    def _teams(self, team: str | None) -> list[str]:
        if team:
            self.outputs.require_team(team)
        return [team] if team else list(self.outputs.teams)
