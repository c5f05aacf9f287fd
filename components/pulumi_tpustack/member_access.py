from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from pulumi_tpustack.component import Component
from tpustack.spec.site import Site

# Enough to reach the cluster, where RBAC takes over, and to read logs. roles/container.developer would bypass RBAC.
_PERMISSIONS = [
    "container.clusters.connect",
    "container.clusters.get",
    "logging.logEntries.list",
    "logging.logServiceIndexes.list",
    "logging.logServices.list",
    "logging.logs.list",
    "resourcemanager.projects.get",
]


@dataclass(frozen=True)
class MemberAccessArgs:
    site: Site
    members: Sequence[str]


class MemberAccess(Component):
    """What the teams' members may do in the Google project."""

    def __init__(self, name: str, args: MemberAccessArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("MemberAccess", name, opts)
        site = args.site
        # A role of the stack's own, so that destroying this stack never revokes what another has granted.
        role = gcp.projects.IAMCustomRole(
            name,
            project=site.project,
            role_id=site.member_role,
            title=f"Member of {site.prefix}",
            permissions=_PERMISSIONS,
            opts=self._child(),
        )
        for member in args.members:
            gcp.projects.IAMMember(
                f"{name}/{member}", project=site.project, role=role.name, member=member, opts=self._child()
            )
        self.register_outputs({})
