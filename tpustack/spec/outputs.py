"""The stack outputs: all that a job needs to know about a stack, and no secret."""

import json

from pydantic import ConfigDict, ValidationError

from tpustack.spec import site as names
from tpustack.spec.errors import InputError, suggest
from tpustack.spec.fields import Model, Tpu
from tpustack.spec.problems import problems_in
from tpustack.spec.stack import StackSpec

SCHEMA_VERSION = 1
"""Raised only when an older command would misread the outputs. New keys alone do not raise it."""

PRIORITIES = {"very-low": 100, "low": 250, "medium": 500, "high": 750, "very-high": 1000}


class _Output(Model):
    model_config = ConfigDict(extra="ignore")


class PoolOutput(_Output):
    tpu: Tpu
    slices: int
    zone: str
    capacity: str
    autoscale: bool
    workload_policy: str | None = None


class CpuPoolOutput(_Output):
    machine_type: str
    nodes: int


class ClusterOutput(_Output):
    name: str
    location: str
    endpoint: str
    registry: str
    priorities: dict[str, int]
    pools: dict[str, PoolOutput] = {}
    cpu_pools: dict[str, CpuPoolOutput] = {}


class TeamOutput(_Output):
    namespace: str
    service_account: str
    queue: str
    bucket: str
    slices: dict[str, int] = {}


class BucketOutput(_Output):
    name: str
    mount: str | None = None
    read_only: bool = False


class JobsOutput(_Output):
    image: str
    fetch_image: str


class StackOutputs(_Output):
    schema_version: int
    name: str
    project: str
    region: str
    url: str
    """Where these outputs are published."""
    jobs: JobsOutput
    teams: dict[str, TeamOutput]
    buckets: dict[str, BucketOutput] = {}
    cluster: ClusterOutput | None = None

    def require_cluster(self) -> ClusterOutput:
        if not self.cluster:
            raise InputError(f"the stack {self.name} has no cluster. Add tpustack:cluster to its stack file.")
        return self.cluster

    def require_team(self, name: str) -> TeamOutput:
        if name not in self.teams:
            raise InputError(f"the stack {self.name} has no team {name}. {suggest(name, self.teams)}")
        return self.teams[name]


def parse_outputs(content: bytes | str, source: str) -> StackOutputs:
    try:
        document = json.loads(content)
    except ValueError as error:
        raise InputError(f"{source}: stack outputs are JSON, and this is not ({error}).") from None
    if not isinstance(document, dict) or "schemaVersion" not in document:
        raise InputError(f"{source}: these are not a tpustack stack's outputs. Has `pulumi up` run?")
    version = document["schemaVersion"]
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InputError(f"{source}: a newer tpustack wrote these outputs (version {version}). Upgrade yours.")
    try:
        return StackOutputs.model_validate(document)
    except ValidationError as error:
        lines = (f"{source}: {'.'.join(map(str, path))}: {why}" for path, why in problems_in(error, StackOutputs))
        raise InputError("\n".join(lines)) from None


def outputs_of(stack: StackSpec, endpoint: str = "") -> StackOutputs:
    """All but the cluster's endpoint follows from the stack file, so the outputs never wait for a TPU."""
    site = stack.site
    return StackOutputs(
        schema_version=SCHEMA_VERSION,
        name=stack.name,
        project=stack.project,
        region=site.region,
        url=f"gs://{site.outputs_bucket}/{names.OUTPUTS_OBJECT}",
        jobs=JobsOutput(image=stack.jobs.image, fetch_image=stack.jobs.fetch_image),
        teams={
            name: TeamOutput(
                namespace=names.namespace(name),
                service_account=site.job_account,
                queue=names.LOCAL_QUEUE,
                bucket=site.job_bucket(name),
                slices=dict(sorted(team.slices.items())),
            )
            for name, team in stack.all_teams.items()
        },
        buckets={
            key: BucketOutput(name=stack.bucket_name(key), mount=bucket.mount, read_only=bucket.read_only)
            for key, bucket in sorted(stack.buckets.items())
        },
        cluster=_cluster_of(stack, endpoint),
    )


def _cluster_of(stack: StackSpec, endpoint: str) -> ClusterOutput | None:
    if not stack.cluster:
        return None
    site = stack.site
    return ClusterOutput(
        name=site.prefix,
        location=site.region,
        endpoint=endpoint,
        registry=f"{site.region}-docker.pkg.dev/{site.project.replace(':', '/')}/{site.prefix}",
        priorities=PRIORITIES,
        pools={
            name: PoolOutput(
                tpu=pool.tpu,
                slices=pool.slices,
                zone=stack.zone_of(pool),
                capacity=pool.capacity,
                autoscale=pool.scales_from_zero,
                workload_policy=site.workload_policy(name, pool.tpu),
            )
            for name, pool in stack.pools.items()
        },
        cpu_pools={
            name: CpuPoolOutput(machine_type=pool.machine.name, nodes=pool.nodes)
            for name, pool in sorted(stack.cluster.cpu_pools.items())
        },
    )
