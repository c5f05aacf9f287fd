from pulumi_tpustack import TpuPlatform, read_stack

TpuPlatform("platform", read_stack()).export()
