"""Which Kueue and JobSet a cluster runs, and how much room they need."""

import math
from dataclasses import dataclass, replace

from tpustack.spec.cluster import ChartSpec, ClusterSpec
from tpustack.spec.machines import Machine, parse_cpu_machine

_MIN_MEMORY_MIB = 4096
_GKE_PODS_MIB = 2048
_SYSTEM_MACHINES = ("e2-standard-4", "e2-highmem-8", "e2-highmem-16", "n2-highmem-32", "n2-highmem-96")


@dataclass(frozen=True)
class Controller:
    name: str
    source: str
    version: str
    image: str
    mib_per_node: float

    @property
    def namespace(self) -> str:
        return f"{self.name}-system"

    def memory_mib(self, nodes: int) -> int:
        """Rounded up to 4 GiB, so that a few more nodes do not restart the controller."""
        return math.ceil(max(nodes, 1) * self.mib_per_node / _MIN_MEMORY_MIB) * _MIN_MEMORY_MIB

    def millicpu(self, nodes: int) -> int:
        return 500 if nodes <= 100 else 2000

    def overridden_by(self, chart: ChartSpec) -> "Controller":
        return replace(self, **chart.model_dump(exclude_none=True))


KUEUE = Controller("kueue", "oci://registry.k8s.io/kueue/charts/kueue", "0.17.8", "registry.k8s.io/kueue/kueue", 32)
# Before 0.13.0, exclusive placement can deadlock when a slice's first pod is retried.
JOBSET = Controller(
    "jobset", "oci://registry.k8s.io/jobset/charts/jobset", "0.13.0", "registry.k8s.io/jobset/jobset", 1.2
)


def system_memory_mib(cluster: ClusterSpec) -> int:
    """What one system node must hold, so that losing the others stops nothing."""
    return KUEUE.memory_mib(cluster.nodes) + JOBSET.memory_mib(cluster.nodes) + _GKE_PODS_MIB


def system_millicpu(cluster: ClusterSpec) -> int:
    return KUEUE.millicpu(cluster.nodes) + JOBSET.millicpu(cluster.nodes) + 1000


def holds_controllers(machine: Machine, cluster: ClusterSpec) -> bool:
    enough_memory = machine.allocatable_mib >= system_memory_mib(cluster)
    return enough_memory and machine.allocatable_millicpu >= system_millicpu(cluster)


def system_machine(cluster: ClusterSpec) -> Machine:
    machines = [parse_cpu_machine(name) for name in _SYSTEM_MACHINES]
    fitting = (machine for machine in machines if holds_controllers(machine, cluster))
    return cluster.system_pool.machine or next(fitting, machines[-1])
