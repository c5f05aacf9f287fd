"""Waiting, preemption and requeueing, by the real Kueue."""

from tests.e2e.rehearsal import PATIENCE, eventually, until

# Checkpoints and exits 0 when told to stop, and finishes when it finds its checkpoint.
RESUMABLE = """
checkpoint="$SANDBOX_ROOT/scratch/$TPUSTACK_JOB-$TPUSTACK_SLICE-$TPUSTACK_HOST"
if [ -e "$checkpoint" ]; then echo resumed; exit 0; fi
(trap 'sleep 1; touch "$checkpoint"; echo saved; exit 0' TERM; echo ready; sleep 600 & wait) | cat
"""


def until_every_host_is_ready(job, hosts):
    eventually(lambda: [line.text for line in job.logs(slice=None, host=None)].count("ready") == hosts, "hosts ready")


def test_a_job_waits_while_the_pool_is_full_and_says_so(sandbox):
    holder = sandbox.submit("sleep 600", num_slices=2)
    until(holder, "running")
    waiter = sandbox.submit("true", name="waiter")
    until(waiter, lambda status: "full" in status.reason)

    said = sandbox.tpustack("status", "waiter").stdout
    assert said.startswith("waiter is queued: pool train is full: waiting for 16 more chips to be free.\n")
    assert sandbox.tpustack("wait", "waiter", "--timeout", "1").returncode == 124

    holder.cancel()
    assert (waiter.wait(PATIENCE), holder.wait(PATIENCE)) == (0, 130)


def test_a_higher_priority_preempts_and_the_victim_resumes_from_its_checkpoint(sandbox):
    victim = sandbox.submit(RESUMABLE, num_slices=2, priority="low", max_restarts=0)
    until_every_host_is_ready(victim, 8)

    urgent = sandbox.submit("true", priority="high")

    assert (urgent.wait(PATIENCE), victim.wait(PATIENCE)) == (0, 0)
    assert [line.text for line in victim.logs(slice=None, host=None)] == ["resumed"] * 8
    status = victim.status()
    assert (status.last_eviction, status.restarts) == ("it was preempted by a job of higher priority", 0)


def test_priority_also_counts_on_slices_that_no_team_owns(sandbox):
    victim = sandbox.submit("sleep 600", team="evals", pool="iron", priority="low")
    until(victim, "running")
    assert sandbox.submit("true", pool="iron", priority="high").wait(PATIENCE) == 0
    assert victim.status().last_eviction == "it was preempted by a job of higher priority"


def test_an_owner_reclaims_a_borrowed_slice(sandbox):
    borrower = sandbox.submit("sleep 600", team="evals", num_slices=2, priority="very-high")
    until(borrower, "running")
    assert sandbox.submit("true", priority="very-low").wait(PATIENCE) == 0
    assert "reclaimed" in borrower.status().last_eviction


def test_a_job_that_is_missing_a_slice_gives_the_other_back_and_is_requeued(sandbox):
    one_slice = "--selector=cloud.google.com/gke-nodepool=train-1"
    sandbox.run("kubectl", "cordon", one_slice)
    try:
        stuck = sandbox.submit("sleep 600", num_slices=2)
        until(stuck, lambda status: "has no node" in status.reason)

        assert sandbox.submit("true").wait(PATIENCE) == 0
        assert "gave its slices back" in stuck.status().last_eviction
    finally:
        sandbox.run("kubectl", "uncordon", one_slice)
    assert until(stuck, "running").restarts == 0


def test_a_job_ends_at_its_max_runtime_and_frees_its_slice(sandbox):
    job = sandbox.submit("sleep 600", pool="iron", max_runtime="5s")
    assert job.wait(PATIENCE) == 1
    assert job.status().reason == "it ran past its --max-runtime"
    assert sandbox.submit("true", pool="iron").wait(PATIENCE) == 0
