"""Machine types, and how much of one GKE leaves to pods."""

import math
import re
from dataclasses import dataclass

from tpustack.spec.errors import InputError, suggest

# GKE keeps a falling share of each further band: (where the band ends, the share kept).
_CPU_KEPT = ((1000, 0.06), (2000, 0.01), (4000, 0.005), (math.inf, 0.0025))
_MEMORY_KEPT = ((4000, 0.25), (8000, 0.20), (16000, 0.10), (128000, 0.06), (math.inf, 0.02))
_KERNEL_SHARE = 0.02
_EVICTION_MIB = 100


@dataclass(frozen=True)
class Machine:
    name: str
    vcpus: int
    memory_gib: float
    hyperdisk_only: bool = False

    @property
    def disk_type(self) -> str:
        return "hyperdisk-balanced" if self.hyperdisk_only else "pd-balanced"

    @property
    def allocatable_millicpu(self) -> int:
        return _left_over(self.vcpus * 1000, _CPU_KEPT)

    @property
    def allocatable_mib(self) -> int:
        total = self.memory_gib * 1024
        return _left_over(total, _MEMORY_KEPT) - math.ceil(total * _KERNEL_SHARE) - _EVICTION_MIB


@dataclass(frozen=True)
class _Family:
    vcpus: tuple[int, ...]
    gib_per_vcpu: dict[str, float]
    hyperdisk_only: bool = False
    missing: tuple[str, ...] = ()


_FAMILIES = {
    "e2": _Family((2, 4, 8, 16, 32), {"standard": 4, "highmem": 8, "highcpu": 1}, missing=("highmem-32",)),
    "n2": _Family(
        (2, 4, 8, 16, 32, 48, 64, 80, 96, 128),
        {"standard": 4, "highmem": 8, "highcpu": 1},
        missing=("highcpu-128", "highmem-128"),
    ),
    "n2d": _Family(
        (2, 4, 8, 16, 32, 48, 64, 80, 96, 128, 224),
        {"standard": 4, "highmem": 8, "highcpu": 1},
        missing=("highmem-128", "highmem-224"),
    ),
    "n4": _Family((2, 4, 8, 16, 32, 48, 64, 80), {"standard": 4, "highmem": 8, "highcpu": 2}, hyperdisk_only=True),
    "c2": _Family((4, 8, 16, 30, 60), {"standard": 4}),
    "c2d": _Family((2, 4, 8, 16, 32, 56, 112), {"standard": 4, "highmem": 8, "highcpu": 2}),
    "c3": _Family((4, 8, 22, 44, 88, 176), {"standard": 4, "highmem": 8, "highcpu": 2}),
    "c4": _Family((4, 8, 16, 32, 48, 96, 192), {"standard": 3.75, "highmem": 7.75, "highcpu": 2}, hyperdisk_only=True),
}
_CPU_MACHINES = {
    (name := f"{prefix}-{kind}-{vcpus}"): Machine(name, vcpus, vcpus * gib, family.hyperdisk_only)
    for prefix, family in _FAMILIES.items()
    for kind, gib in family.gib_per_vcpu.items()
    for vcpus in family.vcpus
    if f"{kind}-{vcpus}" not in family.missing
}


def parse_cpu_machine(text: str) -> Machine:
    """A CPU machine type whose size is known, which quotas are worked out from."""
    name = text.strip().lower()
    if name in _CPU_MACHINES:
        return _CPU_MACHINES[name]
    if custom := re.fullmatch(r"(e2|n2|n2d|n4)-custom-([0-9]{1,3})-([0-9]{4,7})", name):
        return Machine(name, int(custom[2]), int(custom[3]) / 1024, _FAMILIES[custom[1]].hyperdisk_only)
    if siblings := [known for known in _CPU_MACHINES if known.split("-")[0] == name.split("-")[0]]:
        raise InputError(f"the machine type {name} is not known. {suggest(name, siblings)}")
    raise InputError(f"the size of {name} is not known. Use one of these families: {', '.join(_FAMILIES)}.")


def _left_over(total: float, bands: tuple[tuple[float, float], ...]) -> int:
    kept, start = 0.0, 0.0
    for end, share in bands:
        kept += max(0.0, min(total, end) - start) * share
        start = end
    return math.floor(total - kept)
