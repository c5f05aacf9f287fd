from dataclasses import dataclass, field

import pulumi
import pulumi_gcp as gcp

from pulumi_tpustack.component import Component
from tpustack.spec.network import NetworkSpec
from tpustack.spec.site import Site

POD_RANGE = "pods"
SERVICE_RANGE = "services"

_TPU_MTU = 8896


@dataclass(frozen=True)
class NetworkArgs:
    site: Site
    ranges: NetworkSpec = field(default_factory=NetworkSpec)


class Network(Component):
    """A private network whose machines reach each other, Google's APIs and, through NAT, the internet."""

    def __init__(self, name: str, args: NetworkArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Network", name, opts)
        site, ranges = args.site, args.ranges
        self.network = gcp.compute.Network(
            name,
            project=site.project,
            name=site.prefix,
            auto_create_subnetworks=False,
            mtu=_TPU_MTU,
            opts=self._child(),
        )
        self.subnet = gcp.compute.Subnetwork(
            f"{name}/{site.region}",
            project=site.project,
            name=site.prefix,
            region=site.region,
            network=self.network.id,
            ip_cidr_range=str(ranges.nodes),
            secondary_ip_ranges=[
                {"range_name": POD_RANGE, "ip_cidr_range": str(ranges.pods)},
                {"range_name": SERVICE_RANGE, "ip_cidr_range": str(ranges.services)},
            ],
            private_ip_google_access=True,
            opts=self._child(),
        )
        router = gcp.compute.Router(
            f"{name}/{site.region}",
            project=site.project,
            name=site.prefix,
            region=site.region,
            network=self.network.id,
            opts=self._child(),
        )
        gcp.compute.RouterNat(
            f"{name}/{site.region}",
            project=site.project,
            name=site.prefix,
            region=site.region,
            router=router.name,
            nat_ip_allocate_option="AUTO_ONLY",
            source_subnetwork_ip_ranges_to_nat="ALL_SUBNETWORKS_ALL_IP_RANGES",
            # A fixed 64 ports a node would drop connections when a job downloads in parallel.
            enable_dynamic_port_allocation=True,
            enable_endpoint_independent_mapping=False,
            opts=self._child(),
        )
        gcp.compute.Firewall(
            f"{name}/internal",
            project=site.project,
            name=f"{site.prefix}-internal",
            network=self.network.id,
            direction="INGRESS",
            source_ranges=[str(ranges.nodes), str(ranges.pods)],
            allows=[{"protocol": "tcp"}, {"protocol": "udp"}, {"protocol": "icmp"}],
            opts=self._child(),
        )
        self.register_outputs({"network": self.network.id, "subnet": self.subnet.id})
