"""Where pods land, as the real Kueue, JobSet and scheduler decide it."""

import json
from collections import defaultdict

import pytest

from tests.e2e.rehearsal import eventually, until


def node_pools_by_slice(sandbox, job):
    node_pool = {
        node["metadata"]["name"]: node["metadata"]["labels"]["cloud.google.com/gke-nodepool"]
        for node in sandbox.get("nodes")
    }
    found = defaultdict(list)
    for pod in sandbox.pods(job):
        found[pod["metadata"]["labels"]["jobset.sigs.k8s.io/job-index"]].append(node_pool[pod["spec"]["nodeName"]])
    return sorted(found.values())


def test_each_slice_fills_exactly_one_node_pool_of_its_own_pool(sandbox):
    jobs = {
        "train": sandbox.submit("sleep 600", num_slices=2, name="a-name-of-the-longest-length-that-fits40"),
        **{pool: sandbox.submit("sleep 600", pool=pool) for pool in ("twin", "iron", "solo")},
    }
    for job in jobs.values():
        until(job, "running")
    assert {pool: node_pools_by_slice(sandbox, job) for pool, job in jobs.items()} == {
        "train": [["train-0"] * 4, ["train-1"] * 4],
        "twin": [["twin-0"] * 4],
        "iron": [["iron-0"] * 2],
        "solo": [["solo-0"]],
    }


@pytest.mark.parametrize(
    ("selector", "limits", "node_pool"),
    [
        (
            {
                "cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice",
                "cloud.google.com/gke-tpu-topology": "2x2",
            },
            {"google.com/tpu": 4, "cpu": 8, "memory": "16Gi", "ephemeral-storage": "1Gi"},
            "solo-0",
        ),
        ({}, {"cpu": 2, "memory": "4Gi"}, "tools-0"),
    ],
    ids=["tpus-and-cpus", "cpus-alone"],
)
def test_a_hand_written_job_is_admitted_and_scheduled(sandbox, selector, limits, node_pool):
    container = {"name": "main", "image": "any", "command": ["true"], "resources": {"limits": limits}}
    pod = {"nodeSelector": selector, "restartPolicy": "Never", "containers": [container]}
    metadata = {"name": "by-hand", "namespace": "team-research", "labels": {"kueue.x-k8s.io/queue-name": "jobs"}}
    sandbox.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})

    [ran] = eventually(lambda: sandbox.get("pods", "--field-selector=status.phase=Succeeded"), "the pod succeed")

    assert ran["spec"]["nodeName"].startswith(f"gke-{node_pool}-")


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ('"nodeSelector": {', '"nodeSelector": {"tpustack/typo": "x", ', "didn't match Pod's node affinity/selector"),
        ('"replicas": 1', '"replicas": 2', "needs more than pool twin now has"),
        ('"4x4"', '"8x8"', "no longer has pool twin in the shape"),
        ('queue-name": "jobs"', 'queue-name": "gone"', "its team's queue is not working"),
    ],
    ids=["wrong-label", "pool-shrank", "pool-changed-shape", "no-queue"],
)
def test_a_job_that_does_not_fit_the_cluster_waits_and_says_why(sandbox, before, after, reason):
    [jobset] = sandbox.stack.dry_run("true", team="evals", pool="twin", name="misfit", script_dir=sandbox.code)
    sandbox.create(json.loads(json.dumps(jobset).replace(before, after)))
    status = until(sandbox.stack.job("misfit"), lambda status: reason in status.reason)
    assert status.state in ("queued", "starting")
    assert not [pod for pod in sandbox.get("pods", "--selector=tpustack/job") if "nodeName" in pod["spec"]]
