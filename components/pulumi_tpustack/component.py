"""What every component shares."""

from typing import Any

import pulumi


class Component(pulumi.ComponentResource):
    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        # The type and the children's names are part of each URN in users' state: renaming one needs an alias.
        super().__init__(f"tpustack:index:{kind}", name, None, opts)

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, **options)
