# tpu7x on another project's reservation, down to the sub-block, with charts from a mirror.
config:
  gcp:project: acme-ml
  gcp:zone: us-central1-c
  tpustack:cluster:
    releaseChannel: rapid
    initialVersion: "1.35"
    pools:
      pretrain:
        tpu: tpu7x-4x4x4
        slices: 2
        capacity: reserved
        reservation:
          - projects/acme-capacity/reservations/ironwood/reservationBlocks/block-1/reservationSubBlocks/sub-1
          - projects/acme-capacity/reservations/ironwood/reservationBlocks/block-1/reservationSubBlocks/sub-2
      debug:
        tpu: tpu7x-8
        capacity: reserved
        reservation: projects/acme-capacity/reservations/ironwood/reservationBlocks/block-2
      burst: {tpu: tpu7x-32, slices: 2, capacity: flex-start}
    cpuPools:
      tools: {machineType: n4-standard-8}
  tpustack:jobs:
    startTimeout: 2h   # Flex-start waits for capacity.
  tpustack:charts:
    kueue:
      source: oci://us-docker.pkg.dev/acme-ml/mirror/charts/kueue
      image: us-docker.pkg.dev/acme-ml/mirror/kueue
    jobset:
      source: oci://us-docker.pkg.dev/acme-ml/mirror/charts/jobset
      image: us-docker.pkg.dev/acme-ml/mirror/jobset
