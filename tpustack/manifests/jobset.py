"""The JobSet of a job: a Job for each slice, and a pod for each of its hosts."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from tpustack.manifests import scripts
from tpustack.manifests.nodes import NODE_POOL_LABEL, TPU_RESOURCE, TPU_TOLERATION, tpu_selector
from tpustack.manifests.objects import Manifest, literal
from tpustack.spec.buckets import WORKSPACE
from tpustack.spec.job import JobSpec, Placement
from tpustack.spec.outputs import BucketOutput, StackOutputs
from tpustack.spec.site import POOL_LABEL, TEAM_LABEL

JOBSET_API = "jobset.x-k8s.io/v1alpha2"
JOB_LABEL = "tpustack/job"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
MAIN_CONTAINER = "main"
FETCH_CONTAINER = "fetch-code"

_REPLICATED_JOB = "slice"
_KEEP_FINISHED_SECONDS = 14 * 86400
_CHECKPOINT_SECONDS = 300

# Any failed pod fails its Job. These rules put the cause in the Job's status, where it outlives the pod.
_POD_FAILURE_RULES = [
    {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    # Pods that Kueue evicts end with 137 or 143, and a rule that matched those would fail the evicted job.
    {
        "action": "FailJob",
        "onExitCodes": {"containerName": MAIN_CONTAINER, "operator": "NotIn", "values": [0, 137, 143]},
    },
]


class Host(NamedTuple):
    slice: int
    host: int

    def __str__(self) -> str:
        return f"slice {self.slice} host {self.host}"


@dataclass(frozen=True)
class Code:
    """An uploaded script directory."""

    bucket: str
    sha256: str

    @property
    def object_name(self) -> str:
        return f"code/{self.sha256}.tar.gz"


def jobset(job: JobSpec, placement: Placement, outputs: StackOutputs, code: Code) -> Manifest:
    team, tpu = placement.team, placement.pool.tpu
    labels = {JOB_LABEL: job.name, TEAM_LABEL: placement.team_name, POOL_LABEL: placement.pool_name}
    queueing = {"kueue.x-k8s.io/queue-name": team.queue, PRIORITY_LABEL: job.priority}
    if job.max_runtime:
        queueing["kueue.x-k8s.io/max-exec-time-seconds"] = str(int(job.max_runtime.total_seconds()))
    # Without this, a slice's pods would scatter over the pool's slices.
    one_node_pool = {"alpha.jobset.sigs.k8s.io/exclusive-topology": NODE_POOL_LABEL} if tpu.multi_host else {}
    slice_job = {
        "completionMode": "Indexed",
        "completions": tpu.hosts,
        "parallelism": tpu.hosts,
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": _POD_FAILURE_RULES},
        "template": _pod(job, placement, outputs, code, labels),
    }
    return {
        "apiVersion": JOBSET_API,
        "kind": "JobSet",
        "metadata": {
            "name": job.name,
            "namespace": team.namespace,
            "labels": labels | queueing,
            "annotations": one_node_pool,
        },
        "spec": {
            # Kueue lifts this. A job that it does not see must wait, and not take slices unqueued.
            "suspend": True,
            "ttlSecondsAfterFinished": _KEEP_FINISHED_SECONDS,
            "failurePolicy": {
                "maxRestarts": job.max_restarts,
                "rules": [
                    {
                        "name": "disrupted",
                        "action": "RestartJobSetAndIgnoreMaxRestarts",
                        "onJobFailureReasons": ["PodFailurePolicy"],
                        "onJobFailureMessagePatterns": ["has condition DisruptionTarget"],
                    }
                ],
            },
            "replicatedJobs": [
                {
                    "name": _REPLICATED_JOB,
                    "replicas": job.num_slices,
                    "template": {"metadata": {"labels": labels}, "spec": slice_job},
                }
            ],
        },
    }


def pod_name_pattern(job: str, slice_index: int | None = None, host_index: int | None = None) -> str:
    """Matches the pods of exactly this job, in Python's and in Cloud Logging's regular expressions."""
    slices, hosts = ("[0-9]+" if index is None else str(index) for index in (slice_index, host_index))
    return f"^{job}-{_REPLICATED_JOB}-{slices}-{hosts}-[a-z0-9]+$"


def host_of(pod_name: str) -> Host:
    match = re.search(r"-([0-9]+)-([0-9]+)-[a-z0-9]+$", pod_name)
    if not match:
        raise ValueError(f"{pod_name} is not the name of a job's pod")
    return Host(int(match[1]), int(match[2]))


def _pod(job: JobSpec, placement: Placement, outputs: StackOutputs, code: Code, labels: dict[str, str]) -> Manifest:
    pool = placement.pool
    buckets = {f"bucket-{key}": bucket for key, bucket in sorted(outputs.buckets.items()) if bucket.mount}
    workspace = {"name": "workspace", "mountPath": WORKSPACE}
    fetch = {
        "name": FETCH_CONTAINER,
        "image": outputs.jobs.fetch_image,
        "command": ["python3", "-I", "-c", literal(scripts.FETCH_CODE), code.bucket, code.object_name, code.sha256],
        "workingDir": WORKSPACE,
        "volumeMounts": [workspace],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    main = {
        "name": MAIN_CONTAINER,
        "image": job.image or outputs.jobs.image,
        "command": ["/bin/sh", "-c", literal(scripts.SUPERVISE), "tpustack"],
        "args": [literal(word) for word in (("argv", *job.argv) if job.argv else ("script", job.command or ""))],
        "workingDir": WORKSPACE,
        "env": _variables(job, pool.tpu.hosts),
        "ports": [{"name": "tpu", "containerPort": 8471}, {"name": "multislice", "containerPort": 8081}],
        "resources": {"limits": {TPU_RESOURCE: str(pool.tpu.chips_per_host)}},
        "volumeMounts": [
            workspace,
            {"name": "shm", "mountPath": "/dev/shm"},
            *({"name": name, "mountPath": b.mount, "readOnly": b.read_only} for name, b in buckets.items()),
        ],
    }
    return {
        "metadata": {"labels": labels, "annotations": _pod_annotations(mounts_buckets=bool(buckets))},
        "spec": {
            "serviceAccountName": placement.team.service_account,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": _CHECKPOINT_SECONDS,
            "enableServiceLinks": False,
            "nodeSelector": tpu_selector(placement.pool_name, pool.tpu, pool.workload_policy),
            "tolerations": [TPU_TOLERATION],
            "initContainers": [fetch],
            "containers": [main],
            "volumes": [
                {"name": "workspace", "emptyDir": {}},
                {"name": "shm", "emptyDir": {"medium": "Memory"}},
                *(_bucket_volume(name, bucket) for name, bucket in buckets.items()),
            ],
        },
    }


def _variables(job: JobSpec, hosts: int) -> list[Manifest]:
    """GKE adds the TPU and multislice variables itself."""

    def from_annotation(key: str) -> Manifest:
        return {"valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}}

    variables: dict[str, Manifest] = {
        "TPUSTACK_JOB": {"value": job.name},
        "TPUSTACK_SLICE": from_annotation("jobset.sigs.k8s.io/job-index"),
        "TPUSTACK_NUM_SLICES": {"value": str(job.num_slices)},
        "TPUSTACK_HOST": from_annotation("batch.kubernetes.io/job-completion-index"),
        "TPUSTACK_NUM_HOSTS": {"value": str(hosts)},
        "PYTHONUNBUFFERED": {"value": "1"},
    }
    variables |= {name: {"value": literal(value)} for name, value in job.env.items()}
    return [{"name": name, **source} for name, source in variables.items()]


def _pod_annotations(mounts_buckets: bool) -> dict[str, str]:
    annotations = {"kubectl.kubernetes.io/default-container": MAIN_CONTAINER}
    if mounts_buckets:
        # Zero lifts the FUSE sidecar's limits, which a checkpoint would exceed.
        unlimited = {f"gke-gcsfuse/{resource}-limit": "0" for resource in ("cpu", "memory", "ephemeral-storage")}
        annotations |= {"gke-gcsfuse/volumes": "true", **unlimited}
    return annotations


def _bucket_volume(name: str, bucket: BucketOutput) -> Manifest:
    # IAM decides who may write. The modes only let images that do not run as root use the mount.
    attributes = {"bucketName": bucket.name, "mountOptions": "implicit-dirs,file-mode=666,dir-mode=777"}
    csi = {"driver": "gcsfuse.csi.storage.gke.io", "readOnly": bucket.read_only, "volumeAttributes": attributes}
    return {"name": name, "csi": csi}
