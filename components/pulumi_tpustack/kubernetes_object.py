"""Turns a manifest into a resource of the Kubernetes provider."""

import pulumi

from tpustack.manifests.objects import Manifest


class KubernetesObject(pulumi.CustomResource):
    """Any kind of object. The SDK's CustomResource takes only a `spec`, which Roles and priority classes lack."""

    def __init__(self, name: str, manifest: Manifest, opts: pulumi.ResourceOptions) -> None:
        api_version = manifest["apiVersion"]
        group_version = api_version if "/" in api_version else f"core/{api_version}"
        super().__init__(f"kubernetes:{group_version}:{manifest['kind']}", name, manifest, opts)
