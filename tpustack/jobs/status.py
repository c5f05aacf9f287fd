"""A job's status, worked out from the Kubernetes objects that make it up."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from tpustack.clients.kubernetes import Object, condition, holds
from tpustack.jobs import reasons
from tpustack.manifests.jobset import FETCH_CONTAINER, MAIN_CONTAINER, PRIORITY_LABEL, host_of
from tpustack.manifests.logging import console_link, job_query
from tpustack.spec.fields import Model
from tpustack.spec.outputs import StackOutputs
from tpustack.spec.site import POOL_LABEL, TEAM_LABEL

State = Literal["queued", "starting", "running", "succeeded", "failed", "cancelled"]
_Verdict = tuple[State, str, int | None]


class JobStatus(Model):
    name: str
    team: str
    pool: str
    slices: int
    hosts_per_slice: int
    priority: str
    created: datetime
    state: State
    reason: str
    """Why it waits or how it ended, in plain words."""
    exit_code: int | None
    restarts: int
    """After the command failed. These count against `max_restarts`."""
    interruptions: int
    """Restarts after Google preempted or serviced a host. These are free."""
    last_eviction: str | None
    logs_url: str

    @property
    def finished(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")

    def as_cancelled(self) -> "JobStatus":
        return self.model_copy(update={"state": "cancelled", "reason": "it was cancelled"})


def status_of(
    outputs: StackOutputs,
    jobset: Object,
    workload: Object | None,
    slice_jobs: Sequence[Object] = (),
    pods: Sequence[Object] = (),
    mount_failures: Sequence[Object] = (),
) -> JobStatus:
    """The last three add detail to a job that has failed or is starting."""
    metadata, progress = jobset["metadata"], jobset.get("status", {})
    labels, slices = metadata["labels"], jobset["spec"]["replicatedJobs"][0]
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    state, reason, exit_code = _verdict(jobset, workload, slice_jobs, pods, mount_failures)
    counted = progress.get("restartsCountTowardsMax", 0)
    return JobStatus(
        name=metadata["name"],
        team=labels[TEAM_LABEL],
        pool=labels[POOL_LABEL],
        slices=slices["replicas"],
        hosts_per_slice=slices["template"]["spec"]["parallelism"],
        priority=labels[PRIORITY_LABEL],
        created=created,
        state=state,
        reason=reason,
        exit_code=exit_code,
        restarts=counted,
        interruptions=progress.get("restarts", 0) - counted,
        last_eviction=reasons.why_evicted(workload),
        logs_url=console_link(outputs.project, job_query(outputs, labels[TEAM_LABEL], metadata["name"], created)),
    )


def _verdict(
    jobset: Object,
    workload: Object | None,
    slice_jobs: Sequence[Object],
    pods: Sequence[Object],
    mount_failures: Sequence[Object],
) -> _Verdict:
    pool = jobset["metadata"]["labels"][POOL_LABEL]
    if holds(jobset, "Completed"):
        return "succeeded", "every host exited with code 0", 0
    if holds(jobset, "Failed"):
        return "failed", *_failure(jobset, slice_jobs, pods)
    if "deletionTimestamp" in jobset["metadata"]:
        return "cancelled", "it was cancelled", None
    if holds(workload, "Evicted") and reasons.why_evicted(workload) == reasons.RAN_TOO_LONG:
        return "failed", reasons.RAN_TOO_LONG, None
    if not holds(workload, "Admitted") or holds(workload, "Evicted"):
        return "queued", reasons.why_queued(workload, pool), None
    counts = jobset.get("status", {}).get("replicatedJobsStatus", [])
    if sum(count["ready"] + count["succeeded"] for count in counts) >= jobset["spec"]["replicatedJobs"][0]["replicas"]:
        return "running", "every host is running", None
    return "starting", reasons.why_starting(pods, mount_failures, pool), None


def _failure(jobset: Object, slice_jobs: Sequence[Object], pods: Sequence[Object]) -> tuple[str, int | None]:
    """The first host to fail is the cause. The others were stopped, or lost their peer."""
    culprit = re.search(r"first failed job: ([a-z0-9-]+)", condition(jobset, "Failed").get("message", ""))
    slice_name = culprit[1] if culprit else ""
    for job in slice_jobs:
        kept = re.search(r"pod \S+/(\S+) failed with exit code ([0-9]+)", condition(job, "Failed").get("message", ""))
        if kept and job["metadata"]["name"] == slice_name:
            return f"{host_of(kept[1])} exited with code {kept[2]}", int(kept[2])

    endings = sorted(
        (
            (ended.get("finishedAt") or "", pod["metadata"]["name"], container["name"], ended)
            for pod in pods
            if pod["metadata"]["name"].startswith(f"{slice_name}-") and "deletionTimestamp" not in pod["metadata"]
            for container in pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
            if container["name"] in (MAIN_CONTAINER, FETCH_CONTAINER)
            and (ended := container["state"].get("terminated", {})).get("exitCode")
        ),
        key=lambda ending: ending[:3],
    )
    if not endings:
        return "a host was killed or could not start, and its pod is gone", None
    _, pod_name, container_name, ended = endings[0]
    if container_name == FETCH_CONTAINER:
        return f"{host_of(pod_name)} could not fetch the code ({ended.get('message', '').strip()})", None
    how = "ran out of memory" if ended.get("reason") == "OOMKilled" else f"exited with code {ended['exitCode']}"
    return f"{host_of(pod_name)} {how}", ended["exitCode"]
