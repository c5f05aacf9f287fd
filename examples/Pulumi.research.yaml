# Two teams share a Trillium reservation, with spot and flex-start slices for the rest.
config:
  gcp:project: acme-ml
  gcp:zone: us-east5-b
  tpustack:cluster:
    securityGroup: gke-security-groups@example.com
    maintenance: {days: [tuesday, thursday], startHour: 22, hours: 6}
    pools:
      train: {tpu: v6e-256, slices: 2, capacity: reserved, reservation: trillium-1}
      dev: {tpu: v6e-16, slices: 4, capacity: spot, autoscale: true}
      eval: {tpu: v6e-8, slices: 3, autoscale: true}        # One host of eight chips.
      pair: {tpu: v6e-8-4t, slices: 2, capacity: spot}      # Two hosts of four.
      finetune: {tpu: v5p-128, zone: us-east5-a, capacity: flex-start}
    cpuPools:
      preprocess: {machineType: n2-standard-32, nodes: 10, capacity: spot, autoscale: true}
  tpustack:teams:
    research: {members: ["group:research@example.com"], slices: {train: 2, dev: 3}}
    evals:
      members: ["group:evals@example.com", "serviceAccount:nightly@acme-ml.iam.gserviceaccount.com"]
      slices: {dev: 1, eval: 3}
  tpustack:buckets:
    checkpoints: {mount: /checkpoints}
    data: {existing: true, name: acme-datasets, mount: /data, readOnly: true}
