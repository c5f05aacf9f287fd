"""Keeps the cluster's nodes in step with the node pools that the program has created."""

from tpustack.clients.kubernetes import Kind, Kubernetes, Object
from tpustack.sandbox.gke import nodes_of
from tpustack.sandbox.google import Google
from tpustack.sandbox.kubelet import Kubelet
from tpustack.sandbox.processes import LOOPBACK

NODES = Kind("v1", "nodes")


def sync_nodes(cluster: Kubernetes, google: Google, kubelet: Kubelet) -> None:
    """As on GKE, one that is deleted by hand comes back."""
    policies = list(google.all("ResourcePolicy"))
    wanted = {node["metadata"]["name"]: node for pool in google.all("NodePool") for node in nodes_of(pool, policies)}
    present = {node["metadata"]["name"]: node for node in cluster.find(NODES, None).objects}
    stale = {name for name, node in present.items() if name not in wanted or not _is_current(node, wanted[name])}
    for name in stale:
        cluster.delete(NODES, None, name)
    missing = (wanted.keys() - present.keys()) | (stale & wanted.keys())
    kubelet.shut_down(stale | missing)
    for name in sorted(missing):
        wanted[name]["status"] |= {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "conditions": [{"type": "Ready", "status": "True"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
        }
        cluster.create(NODES, wanted[name])


def _is_current(node: Object, wanted: Object) -> bool:
    return bool(wanted["metadata"]["labels"].items() <= node["metadata"]["labels"].items())
