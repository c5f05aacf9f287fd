from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from pulumi_tpustack.component import Component
from tpustack.spec.site import Site


@dataclass(frozen=True)
class NodeAccountArgs:
    site: Site


class NodeAccount(Component):
    """The service account of the nodes, which may write logs and metrics. Jobs never act as it."""

    def __init__(self, name: str, args: NodeAccountArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("NodeAccount", name, opts)
        site = args.site
        account = gcp.serviceaccount.Account(
            name,
            project=site.project,
            account_id=site.node_account,
            display_name=f"Nodes of {site.prefix}",
            opts=self._child(),
        )
        gcp.projects.IAMMember(
            name,
            project=site.project,
            role="roles/container.defaultNodeServiceAccount",
            member=account.member,
            opts=self._child(),
        )
        self.email = account.email
        self.member = account.member
        self.register_outputs({"email": self.email})
