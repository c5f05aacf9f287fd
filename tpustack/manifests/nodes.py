"""How a pod or a flavor finds a pool's nodes."""

from tpustack.spec.shapes import Shape
from tpustack.spec.site import POOL_LABEL

TPU_RESOURCE = "google.com/tpu"
NODE_POOL_LABEL = "cloud.google.com/gke-nodepool"
TPU_TOLERATION = {"key": TPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}


def tpu_selector(pool: str, tpu: Shape, workload_policy: str | None) -> dict[str, str]:
    selector = {
        POOL_LABEL: pool,
        "cloud.google.com/gke-tpu-accelerator": tpu.generation.gke_accelerator,
        "cloud.google.com/gke-tpu-topology": tpu.topology,
    }
    if workload_policy:
        selector["cloud.google.com/placement-policy-name"] = workload_policy
    return selector
