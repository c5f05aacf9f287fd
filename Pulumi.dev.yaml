# A development stack. Its TPUs bill only while a job runs, and `pulumi destroy` removes all of it.
config:
  gcp:project: acme-ml
  gcp:zone: us-east5-b
  tpustack:cluster:
    deletionProtection: false
    pools:
      dev: {tpu: v6e-16, slices: 2, capacity: spot, autoscale: true}
  tpustack:jobs:
    forceDestroy: true
  tpustack:buckets:
    scratch: {mount: /scratch, forceDestroy: true}
