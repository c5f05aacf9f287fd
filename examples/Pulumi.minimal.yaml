# The smallest useful stack: one v5e host, always on.
config:
  gcp:project: acme-ml
  gcp:zone: us-west4-a
  tpustack:cluster:
    pools:
      main: {tpu: v5e-4}
