"""Each pool's hardware, divided between the teams."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

from tpustack.spec.cluster import ClusterSpec
from tpustack.spec.pools import CpuPoolSpec, TpuPoolSpec
from tpustack.spec.teams import TeamSpec


@dataclass(frozen=True)
class Quota:
    chips: int
    millicpu: int
    memory_mib: int
    disk_gb: int

    def share(self, parts: int, of: int) -> "Quota":
        return Quota(*(amount * parts // of for amount in astuple(self)))

    def __sub__(self, other: "Quota") -> "Quota":
        return Quota(*(mine - theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Quotas:
    """For every pool, the teams' guarantees and what is left open to all add up to the hardware."""

    guaranteed: dict[str, dict[str, Quota]]
    """By team, then by pool."""
    unassigned: dict[str, Quota]


def hardware(pool: TpuPoolSpec | CpuPoolSpec) -> Quota:
    return Quota(
        chips=pool.chips if isinstance(pool, TpuPoolSpec) else 0,
        millicpu=pool.nodes * pool.machine.allocatable_millicpu,
        memory_mib=pool.nodes * pool.machine.allocatable_mib,
        disk_gb=pool.nodes * pool.disk_gb,
    )


def divide(cluster: ClusterSpec, teams: Mapping[str, TeamSpec]) -> Quotas:
    """TPU pools go by the teams' slices, and CPU pools in equal shares."""
    quotas = Quotas({team: {} for team in teams}, {})
    for name, pool in cluster.all_pools.items():
        whole = left = hardware(pool)
        for team, spec in teams.items():
            parts = (spec.slices.get(name, 0), pool.slices) if isinstance(pool, TpuPoolSpec) else (1, len(teams))
            quotas.guaranteed[team][name] = whole.share(*parts)
            left -= whole.share(*parts)
        quotas.unassigned[name] = left
    return quotas
