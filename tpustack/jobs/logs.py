"""A job's output: from its pods while they exist, and from Cloud Logging after."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from typing import NamedTuple

from tpustack.clients import cloud_logging
from tpustack.clients.http import RefusedError, UnreachableError
from tpustack.clients.kubernetes import PODS, Kubernetes, Object
from tpustack.jobs.patience import despite_outages
from tpustack.jobs.status import JobStatus
from tpustack.manifests.jobset import MAIN_CONTAINER, Host, host_of
from tpustack.manifests.logging import job_query
from tpustack.spec.errors import InputError
from tpustack.spec.outputs import StackOutputs

_WATCH_SECONDS = 30


class LogLine(NamedTuple):
    slice: int
    host: int
    text: str


@dataclass(frozen=True)
class HostChoice:
    """`None` means all."""

    slice: int | None
    host: int | None

    @property
    def labels(self) -> list[str]:
        chosen = {"jobset.sigs.k8s.io/job-index": self.slice, "batch.kubernetes.io/job-completion-index": self.host}
        return [f"{label}={index}" for label, index in chosen.items() if index is not None]

    def among(self, job: JobStatus) -> set[Host]:
        def indexes(what: str, chosen: int | None, count: int) -> Iterable[int]:
            if chosen is not None and not 0 <= chosen < count:
                raise InputError(f"{job.name} has no {what} {chosen}: they run from 0 to {count - 1}.")
            return range(count) if chosen is None else [chosen]

        slices, hosts = indexes("slice", self.slice, job.slices), indexes("host", self.host, job.hosts_per_slice)
        return {Host(*pair) for pair in product(slices, hosts)}


def archived_lines(
    outputs: StackOutputs,
    team: str,
    name: str,
    since: datetime,
    choice: HostChoice,
    wants_pod: Callable[[str], bool] = lambda _: True,
) -> Iterator[LogLine]:
    query = job_query(outputs, team, name, since, choice.slice, choice.host)
    for pod, text in cloud_logging.container_lines(outputs.project, query):
        if wants_pod(pod):
            yield LogLine(*host_of(pod), text)


def main_state(pod: Object) -> str:
    """`waiting`, `running` or `terminated`."""
    for status in pod.get("status", {}).get("containerStatuses", []):
        if status["name"] == MAIN_CONTAINER:
            return next(iter(status["state"]), "waiting")
    return "waiting"


class JobLogs:
    """The output of the chosen hosts of one job."""

    def __init__(
        self, outputs: StackOutputs, cluster: Kubernetes, job: JobStatus, pod_label: str, choice: HostChoice
    ) -> None:
        self.cluster, self.namespace, self.hosts = cluster, outputs.teams[job.team].namespace, choice.among(job)
        self._outputs, self._job, self._choice = outputs, job, choice
        self._labels = ",".join([pod_label, *choice.labels])

    def read(self) -> Iterator[LogLine]:
        """What the latest pod of each host has written so far."""
        started = (pod["metadata"]["name"] for pod in self.pods() if main_state(pod) != "waiting")
        latest = {host_of(pod): pod for pod in started}
        answered: set[Host] = set()
        for host, pod in sorted(latest.items()):
            try:
                for _, text in self.cluster.log(self.namespace, pod, MAIN_CONTAINER, follow=False):
                    answered.add(host)
                    yield LogLine(*host, text)
                answered.add(host)
            except (RefusedError, UnreachableError):
                # A pod outlives its node for a while, and then has no log to give. But half a log is an error.
                if host in answered:
                    raise
        job = self._job
        has_run = latest or job.finished or job.last_eviction or job.restarts or job.interruptions
        if has_run and answered != self.hosts:
            yield from self.archived(lambda pod: host_of(pod) not in answered)

    def archived(self, wants_pod: Callable[[str], bool]) -> Iterator[LogLine]:
        job = self._job
        return archived_lines(self._outputs, job.team, job.name, job.created, self._choice, wants_pod)

    def pods(self) -> list[Object]:
        """Oldest first."""
        found = self.cluster.find(PODS, self.namespace, self._labels).objects
        return sorted(found, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def watch_pods(self) -> Iterator[Object | None]:
        """Each pod whenever it changes, without end. `None` marks a quiet spell, when the reader may leave."""
        while True:
            listing = despite_outages(lambda: self.cluster.find(PODS, self.namespace, self._labels))
            yield from listing.objects
            with suppress(UnreachableError):
                for _, pod in self.cluster.watch(PODS, self.namespace, listing.version, _WATCH_SECONDS, self._labels):
                    yield pod
            yield None
            time.sleep(0.5)
