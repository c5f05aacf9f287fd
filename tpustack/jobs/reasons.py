"""Kueue's and the scheduler's messages, in plain words."""

import re
from collections.abc import Sequence

from tpustack.clients.kubernetes import Object, condition, holds
from tpustack.manifests.jobset import host_of

RAN_TOO_LONG = "it ran past its --max-runtime"

_NOT_SEEN = "Kueue has not picked it up yet"
_EVICTIONS = (
    ("due to reclamation within the cohort", "its borrowed slices were reclaimed by another team"),
    ("Preempted to accommodate", "it was preempted by a job of higher priority"),
    ("PodsReady timeout", "not all of its pods were running in time, so it gave its slices back"),
    ("maximum execution time", RAN_TOO_LONG),
    ("is deactivated", "an administrator put it on hold"),
    ("is stopped", "an administrator stopped its queue"),
)


def why_evicted(workload: Object | None) -> str | None:
    """The latest eviction. Kueue keeps its message after the job is admitted again."""
    message = str(condition(workload, "Evicted").get("message", "")).removeprefix("Previously: ")
    # Kueue calls it reclamation, too, when a borrower of higher priority takes slices that nobody owns.
    if "while borrowing" in message:
        message = "Preempted to accommodate"
    return next((plain for clue, plain in _EVICTIONS if clue in message), message or None)


def why_queued(workload: Object | None, pool: str) -> str:
    if workload is None:
        return _NOT_SEEN
    if not workload["spec"].get("active", True):
        return "an administrator put it on hold"
    if holds(workload, "QuotaReserved") and holds(workload, "Evicted"):
        return "it was evicted, and its pods are stopping"
    if requeue_at := workload.get("status", {}).get("requeueState", {}).get("requeueAt"):
        return f"it could not start, and will be tried again at {requeue_at}"

    message = str(condition(workload, "QuotaReserved").get("message", ""))
    if "Pending the preemption" in message:
        return f"pool {pool} is full, and other jobs are being preempted to make room"
    if "> maximum capacity" in message:
        return f"it needs more than pool {pool} now has, so it cannot start until the pool grows"
    if short := re.search(r"insufficient unused quota for google.com/tpu in flavor \S+, ([0-9]+) more needed", message):
        return f"pool {pool} is full: waiting for {short[1]} more chips to be free"
    if "insufficient unused quota" in message:
        return f"pool {pool} is full"
    if re.search(r"LocalQueue \S+ doesn't exist|ClusterQueue \S+ (is inactive|doesn't exist)", message):
        return f"its team's queue is not working ({message})"
    if "doesn't match node affinity" in message:
        return f"the cluster no longer has pool {pool} in the shape that it was submitted for"
    return message if message and not holds(workload, "QuotaReserved") else _NOT_SEEN


def why_starting(pending_pods: Sequence[Object], mount_failures: Sequence[Object], pool: str) -> str:
    for pod in pending_pods:
        status = pod.get("status", {})
        for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
            waiting = container["state"].get("waiting", {})
            if waiting.get("reason") in ("ErrImagePull", "ImagePullBackOff", "InvalidImageName"):
                return f"the image {container['image']} cannot be pulled ({waiting.get('message', waiting['reason'])})"
    for pod in pending_pods:
        scheduling = condition(pod, "PodScheduled")
        if scheduling.get("reason") == "Unschedulable":
            detail = scheduling.get("message", "").partition(" preemption:")[0].rstrip(". ")
            return (
                f"{host_of(pod['metadata']['name'])} has no node: pool {pool} may be scaling up, "
                f"under repair or out of stock ({detail})"
            )
    pending = {pod["metadata"]["uid"] for pod in pending_pods}
    for event in reversed(mount_failures):
        if event["involvedObject"].get("uid") in pending:
            return f"a volume could not be mounted ({event['message']})"
    return "its pods are starting"
