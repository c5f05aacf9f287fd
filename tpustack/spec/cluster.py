"""The `tpustack:cluster` and `tpustack:charts` sections."""

from typing import Annotated, Literal

from pydantic import Field

from tpustack.spec.fields import Choice, Image, Key, Model, matching
from tpustack.spec.pools import CpuPoolSpec, SystemPoolSpec, TpuPoolSpec

Day = Annotated[Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"], Choice]

SYSTEM_POOL = "system"


class MaintenanceSpec(Model):
    """When GKE may upgrade the cluster."""

    days: tuple[Day, ...] = Field(("saturday", "sunday"), min_length=1)
    start_hour: int = Field(2, ge=0, le=23)
    """In UTC."""
    hours: int = Field(8, ge=4, le=24)
    upgrade_nodes: bool = False
    """Upgrading a node restarts its slice, so by default GKE only patches the control plane."""


class ClusterSpec(Model):
    pools: dict[Key, TpuPoolSpec] = {}
    cpu_pools: dict[Key, CpuPoolSpec] = {}
    system_pool: SystemPoolSpec = Field(default_factory=SystemPoolSpec)
    release_channel: Annotated[Literal["rapid", "regular", "stable", "extended"], Choice] = "regular"
    initial_version: (
        Annotated[str, matching(r"1\.[0-9]+(\.[0-9]+(-gke\.[0-9]+)?)?", "a GKE version such as 1.35")] | None
    ) = None
    maintenance: MaintenanceSpec = Field(default_factory=MaintenanceSpec)
    security_group: (
        Annotated[str, matching(r"gke-security-groups@[a-z0-9.-]+", "of the form gke-security-groups@DOMAIN")] | None
    ) = None
    deletion_protection: bool = True

    @property
    def all_pools(self) -> dict[str, CpuPoolSpec | TpuPoolSpec]:
        """CPU pools first, which is the order in which Kueue must try them. The file's order never matters."""
        return {**dict(sorted(self.cpu_pools.items())), **dict(sorted(self.pools.items()))}

    @property
    def nodes(self) -> int:
        """With every pool at its largest."""
        return sum(pool.nodes for pool in self.all_pools.values()) + self.system_pool.max_nodes


class ChartSpec(Model):
    """Where a Helm chart and its image come from. What is unset is the pinned, published one."""

    source: str | None = None
    version: Annotated[str, matching(r"[0-9]+\.[0-9]+\.[0-9]+\S*", "a chart version such as 0.17.8")] | None = None
    image: Image | None = None
    """Without a tag, which follows the version."""


class ChartsSpec(Model):
    kueue: ChartSpec = Field(default_factory=ChartSpec)
    jobset: ChartSpec = Field(default_factory=ChartSpec)
