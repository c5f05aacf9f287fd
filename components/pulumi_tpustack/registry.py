from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from pulumi_tpustack.component import Component
from tpustack.spec.site import Site


@dataclass(frozen=True)
class RegistryArgs:
    site: Site
    reader: pulumi.Input[str]
    """The IAM member that pulls images: the nodes' service account."""
    deletion_protection: bool = True


class Registry(Component):
    """An Artifact Registry repository for the teams' own images."""

    def __init__(self, name: str, args: RegistryArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("Registry", name, opts)
        site = args.site
        self.repository = gcp.artifactregistry.Repository(
            name,
            project=site.project,
            location=site.region,
            repository_id=site.prefix,
            format="DOCKER",
            labels=site.labels,
            # Google deletes a repository together with its images, without asking.
            opts=self._child(protect=args.deletion_protection),
        )
        gcp.artifactregistry.RepositoryIamMember(
            name,
            project=site.project,
            location=site.region,
            repository=self.repository.name,
            role="roles/artifactregistry.reader",
            member=args.reader,
            opts=self._child(),
        )
        self.register_outputs({})
