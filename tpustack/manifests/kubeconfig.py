"""The kubeconfig that Pulumi reaches a GKE cluster with."""

from tpustack.manifests.objects import Manifest


def gke_kubeconfig(name: str, endpoint: str) -> Manifest:
    """It holds no token, which would end up in state, and no CA: the DNS endpoint's certificate is public."""
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "gke-gcloud-auth-plugin",
        "installHint": "Install it with: gcloud components install gke-gcloud-auth-plugin",
    }
    return kubeconfig(name, {"server": endpoint}, {"exec": plugin})


def kubeconfig(name: str, cluster: Manifest, user: Manifest) -> Manifest:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
