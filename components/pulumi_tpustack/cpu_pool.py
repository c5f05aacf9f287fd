from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from pulumi_tpustack.component import Component
from pulumi_tpustack.node_pool import ClusterRef, from_zero_to, node_config, replacement_options
from tpustack.spec.pools import CPU_PODS_PER_NODE, CpuPoolSpec
from tpustack.spec.site import node_pool


@dataclass(frozen=True)
class CpuPoolArgs:
    cluster: ClusterRef
    key: str
    pool: CpuPoolSpec
    zone: str


class CpuPool(Component):
    """Identical CPU machines, for the work beside the TPUs."""

    def __init__(self, name: str, args: CpuPoolArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("CpuPool", name, opts)
        pool, site = args.pool, args.cluster.site
        config = node_config(args.cluster, args.key, pool.machine, pool.disk_gb)
        config["spot"] = pool.capacity == "spot"
        self.node_pool = gcp.container.NodePool(
            name,
            project=site.project,
            location=site.region,
            cluster=args.cluster.name,
            name=node_pool(args.key, 0),
            node_locations=[args.zone],
            node_count=None if pool.autoscale else pool.nodes,
            initial_node_count=0 if pool.autoscale else None,
            autoscaling=from_zero_to(pool.nodes) if pool.autoscale else None,
            max_pods_per_node=CPU_PODS_PER_NODE,
            node_config=config,
            network_config={"enable_private_nodes": True},
            management={"auto_repair": True, "auto_upgrade": True},
            opts=replacement_options(self),
        )
        self.register_outputs({"nodePool": self.node_pool.name})
