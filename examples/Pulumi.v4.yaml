# v4 slices, on address ranges that fit beside a peered network, with nodes that GKE may upgrade.
config:
  gcp:project: acme-ml
  gcp:zone: us-central2-b
  tpustack:network: {nodes: 172.16.0.0/22, pods: 172.20.0.0/16, services: 172.16.16.0/20}
  tpustack:cluster:
    maintenance: {upgradeNodes: true}
    systemPool: {machineType: n2-standard-8, nodes: 3}
    pools:
      train: {tpu: v4-64, slices: 2}
      small: {tpu: v4-8, slices: 4, capacity: spot, autoscale: true, diskGb: 200}
