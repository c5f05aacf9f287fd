"""A job's output: from its pods while they exist, and from Cloud Logging after."""

import queue
import threading
import time
from collections import Counter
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

_LOOK_FOR_PODS_SECONDS = {"running": 10.0, "queued": 10.0, "starting": 1.0}
_BUFFERED_LINES = 10_000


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
    def labels(self) -> str:
        chosen = {"jobset.sigs.k8s.io/job-index": self.slice, "batch.kubernetes.io/job-completion-index": self.host}
        return ",".join(f"{label}={index}" for label, index in chosen.items() if index is not None)

    def among(self, job: JobStatus) -> set[Host]:
        def indexes(what: str, chosen: int | None, count: int) -> Iterable[int]:
            if chosen is not None and not 0 <= chosen < count:
                raise InputError(f"{job.name} has no {what} {chosen}: they run from 0 to {count - 1}.")
            return range(count) if chosen is None else [chosen]

        slices, hosts = indexes("slice", self.slice, job.slices), indexes("host", self.host, job.hosts_per_slice)
        return {Host(*pair) for pair in product(slices, hosts)}


def archived_lines(
    outputs: StackOutputs, team: str, name: str, since: datetime, choice: HostChoice
) -> Iterator[LogLine]:
    query = job_query(outputs, team, name, since, choice.slice, choice.host)
    for pod, text in cloud_logging.container_lines(outputs.project, query):
        yield LogLine(*host_of(pod), text)


class LogReader:
    def __init__(
        self,
        outputs: StackOutputs,
        cluster: Kubernetes,
        job: JobStatus,
        choice: HostChoice,
        find_pods: Callable[[], list[Object]],
    ) -> None:
        self._outputs, self._cluster, self._job, self._choice = outputs, cluster, job, choice
        self._namespace = outputs.teams[job.team].namespace
        self._hosts = choice.among(job)
        self._find_pods = find_pods

    def read(self, status: JobStatus) -> Iterator[LogLine]:
        """What the latest pod of each host has written so far."""
        latest = {host_of(pod): pod for pod in self._started_pods()}
        answered: set[Host] = set()
        for host, pod in sorted(latest.items()):
            # A pod outlives its node for a while, and then has no log to give.
            with suppress(RefusedError, UnreachableError):
                for _, text in self._cluster.log(self._namespace, pod, MAIN_CONTAINER, follow=False):
                    answered.add(host)
                    yield LogLine(*host, text)
                answered.add(host)
        has_run = status.finished or status.last_eviction or status.restarts or status.interruptions or latest
        if has_run:
            yield from self._archived(self._hosts - answered)

    def follow(self, statuses: Iterator[JobStatus]) -> Iterator[LogLine]:
        """Every attempt's output from now until the job ends, with a thread for each pod."""
        events: queue.Queue[LogLine | JobStatus | Exception | str] = queue.Queue(_BUFFERED_LINES)
        abandoned = threading.Event()

        def start(name: str, source: Iterator[LogLine] | Iterator[JobStatus]) -> None:
            threading.Thread(target=_pump, args=(name, source, events, abandoned), daemon=True).start()
            running.add(name)

        running: set[str] = set()
        seen: set[str] = set()
        heard_from: set[Host] = set()
        next_look = interval = 0.0
        start("status", statuses)
        try:
            while running:
                with suppress(queue.Empty):
                    event = events.get(timeout=0.25)
                    if isinstance(event, Exception):
                        raise event
                    if isinstance(event, LogLine):
                        heard_from.add(Host(event.slice, event.host))
                        yield event
                    elif isinstance(event, JobStatus):
                        next_look, interval = 0, _LOOK_FOR_PODS_SECONDS.get(event.state, 10)
                    else:
                        running.remove(event)
                if interval and time.monotonic() >= next_look:
                    for pod in despite_outages(self._started_pods):
                        if pod not in seen:
                            seen.add(pod)
                            start(pod, self._stream(pod))
                    next_look = time.monotonic() + interval
        finally:
            abandoned.set()
        yield from self._archived(self._hosts - heard_from - {host_of(pod) for pod in self._started_pods()})

    def _stream(self, pod: str) -> Iterator[LogLine]:
        """One pod's output, picked up where it broke off whenever the connection drops."""
        host, position = host_of(pod), _Position()
        while True:
            # Asked first, so that a stream that then ends cleanly is known to have held the last line.
            found = despite_outages(lambda: self._cluster.get(PODS, self._namespace, pod))
            if found is None:
                return
            ended = "running" not in _main_state(found)
            try:
                lines = self._cluster.log(self._namespace, pod, MAIN_CONTAINER, follow=True, since=position.second)
                yield from (LogLine(*host, text) for text in position.unseen(lines))
                if ended:
                    return
            except RefusedError as error:
                if error.status in (400, 404):  # The pod or its node has just gone.
                    return
                raise
            except UnreachableError:
                if ended and position.stalled():
                    return
            time.sleep(0.25)

    def _started_pods(self) -> list[str]:
        """Oldest first."""
        pods = sorted(self._find_pods(), key=lambda pod: pod["metadata"]["creationTimestamp"])
        return [pod["metadata"]["name"] for pod in pods if _main_state(pod).keys() & {"running", "terminated"}]

    def _archived(self, hosts: set[Host]) -> Iterator[LogLine]:
        if hosts:
            lines = archived_lines(self._outputs, self._job.team, self._job.name, self._job.created, self._choice)
            yield from (line for line in lines if (line.slice, line.host) in hosts)


class _Position:
    """How far a log has been read. Kubernetes resumes only from a whole second, so some lines come twice."""

    _MAX_FRUITLESS_TRIES = 8

    def __init__(self) -> None:
        self.second: str | None = None
        self._read_in_second: Counter[tuple[str, str]] = Counter()
        self._fruitless_tries = 0

    def unseen(self, lines: Iterator[tuple[str, str]]) -> Iterator[str]:
        repeats = self._read_in_second.copy()
        for line in lines:
            if repeats[line]:
                repeats[line] -= 1
                continue
            second = datetime.fromisoformat(line[0]).replace(microsecond=0).isoformat()
            if self.second is None or second > self.second:
                self.second, self._read_in_second = second, Counter()
            self._read_in_second[line] += 1
            self._fruitless_tries = 0
            yield line[1]

    def stalled(self) -> bool:
        self._fruitless_tries += 1
        return self._fruitless_tries > self._MAX_FRUITLESS_TRIES


def _pump(
    name: str,
    source: Iterator[LogLine] | Iterator[JobStatus],
    events: "queue.Queue[LogLine | JobStatus | Exception | str]",
    abandoned: threading.Event,
) -> None:
    """Passes on a source's items, and then its name or its error."""

    def items() -> Iterator[LogLine | JobStatus | Exception | str]:
        try:
            yield from source
            yield name
        except Exception as error:
            yield error

    for item in items():
        while not abandoned.is_set():
            with suppress(queue.Full):
                events.put(item, timeout=1)
                break
        else:
            return


def _main_state(pod: Object) -> Object:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((status["state"] for status in statuses if status["name"] == MAIN_CONTAINER), {})
