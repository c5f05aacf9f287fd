from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from pulumi_tpustack.bucket import Bucket, BucketArgs, Grant
from pulumi_tpustack.component import Component
from tpustack.spec.outputs import StackOutputs
from tpustack.spec.site import OUTPUTS_OBJECT, Site


@dataclass(frozen=True)
class PublishedOutputsArgs:
    site: Site
    outputs: pulumi.Output[StackOutputs]
    readers: Sequence[str] = ()
    after: Sequence[pulumi.Resource] = ()
    """What a job needs, so that nobody reads of a queue before it exists."""


class PublishedOutputs(Component):
    """The stack outputs, for people without Pulumi's state. They steer jobs, so only the stack writes the bucket."""

    def __init__(self, name: str, args: PublishedOutputsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("PublishedOutputs", name, opts)
        grants = [Grant(reader, reader) for reader in args.readers]
        # It holds nothing that the next `up` would not write again.
        bucket = Bucket(
            name, BucketArgs(args.site, args.site.outputs_bucket, grants, force_destroy=True), self._child()
        )
        self.object = gcp.storage.BucketObject(
            name,
            bucket=bucket.name,
            name=OUTPUTS_OBJECT,
            content=args.outputs.apply(lambda outputs: outputs.model_dump_json(indent=2, exclude_none=True)),
            content_type="application/json",
            cache_control="no-store",
            # The old and the new object have one name, so deleting second would delete the new one.
            opts=self._child(depends_on=args.after, delete_before_replace=True),
        )
        self.register_outputs({})
