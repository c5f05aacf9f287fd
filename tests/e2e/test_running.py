"""What a job's processes get, and what becomes of their exit codes and output."""

import json

import pytest

from tests.e2e.rehearsal import PATIENCE, eventually, output_of, until

SOLO = ("--team", "research", "--pool", "solo")
AWKWARD = [
    'it\'s "quoted" `true` \\n \\',
    "two\nlines\n",
    '{"a": [1, {"b": null}]}',
    "$HOME ${HOME} $(HOSTNAME) $(TPUSTACK_JOB) $$ $$$(A) $",
    "é 漢字 🙂",
    " ",
    "",
    "--name",
]


def test_arguments_and_variables_reach_the_process_unchanged(sandbox):
    (sandbox.code / "echo.py").write_text(
        "import json, os, sys\nprint(json.dumps([sys.argv[1:], [os.environ[f'V{i}'] for i in range(8)]]))"
    )
    variables = [f"--env=V{index}={text}" for index, text in enumerate(AWKWARD)]
    result = sandbox.tpustack("submit", *SOLO, "--follow", *variables, "--", "python", "echo.py", *AWKWARD)
    assert json.loads(result.stdout) == [AWKWARD, AWKWARD]


def test_a_shell_command_reaches_the_shell_unchanged(sandbox):
    text = "\n".join(AWKWARD)
    result = sandbox.tpustack("submit", *SOLO, "--follow", "--command", f"cat <<'END'\n{text}\nEND\n# a comment")
    assert result.stdout == text + "\n"


def test_the_first_failure_is_the_jobs_exit_code_even_after_its_pod_is_gone(sandbox):
    job = sandbox.submit('[ "$TPUSTACK_SLICE$TPUSTACK_HOST" = 12 ] && exit 7; sleep 600', num_slices=2, name="fails")
    assert job.wait(PATIENCE) == 7
    sandbox.run("kubectl", "delete", "pods", "--all", "--namespace=team-research")
    assert sandbox.tpustack("wait", "fails").returncode == 7
    [listed] = json.loads(sandbox.tpustack("jobs", "--json").stdout)
    assert (listed["state"], listed["reason"]) == ("failed", "slice 1 host 2 exited with code 7")


def test_a_killed_command_exits_137(sandbox):
    assert sandbox.submit("kill -9 $$", pool="solo").wait(PATIENCE) == 137


def test_a_failing_command_is_restarted_max_restarts_times(sandbox):
    result = sandbox.tpustack(
        "submit", *SOLO, "--name=flaky", "--max-restarts=2", "--follow", "--command=echo try; exit 3"
    )
    assert (result.returncode, result.stdout) == (3, "try\n" * 3)
    assert sandbox.stack.job("flaky").status().restarts == 2


@pytest.mark.parametrize(
    "disruption",
    [("delete", "node"), ("drain", "--delete-emptydir-data")],
    ids=["spot-preemption", "maintenance"],
)
def test_losing_a_host_restarts_the_job_for_free(sandbox, disruption):
    job = sandbox.submit("trap 'exit 0' TERM; echo ready; sleep 600 & wait", pool="iron", max_restarts=0)
    eventually(lambda: output_of(job, host=None) == ["ready"] * 2, "both hosts ready")
    node = sandbox.pods(job)[0]["spec"]["nodeName"]

    sandbox.run("kubectl", *disruption, node)
    eventually(lambda: sandbox.get("nodes", f"--field-selector=metadata.name={node}"), "the node back")
    sandbox.run("kubectl", "uncordon", node)

    status = until(job, lambda status: status.interruptions and status.state == "running")
    assert (status.interruptions, status.restarts) == (1, 0)


def test_unchanged_code_is_uploaded_once(sandbox, tmp_path):
    (tmp_path / "unique.txt").write_text(str(tmp_path))
    bucket = sandbox.root / "google/buckets" / sandbox.stack.outputs.teams["research"].bucket

    def submit():
        result = sandbox.tpustack("submit", *SOLO, "--script-dir", tmp_path, "--follow", "--", "cat", "unique.txt")
        return result.stdout, {path: path.stat().st_mtime_ns for path in bucket.rglob("*.tar.gz")}

    first = submit()
    assert submit() == first
    (tmp_path / "unique.txt").write_text("edited")
    output, objects = submit()
    assert (output, len(objects)) == ("edited\n", len(first[1]) + 1)


def test_code_that_cannot_be_fetched_fails_the_job_with_the_cause(sandbox, tmp_path):
    (tmp_path / "never-uploaded").touch()
    sandbox.create(*sandbox.stack.dry_run("true", team="evals", pool="solo", name="no-code", script_dir=tmp_path))
    assert "could not fetch the code (cannot download gs://" in until(sandbox.stack.job("no-code"), "failed").reason


def test_a_mounted_bucket_carries_files_between_jobs(sandbox):
    assert sandbox.submit('echo kept > "$SANDBOX_ROOT/scratch/note"', pool="solo").wait(PATIENCE) == 0
    reader = sandbox.submit('cat "$SANDBOX_ROOT/scratch/note"', team="evals", pool="solo")
    assert output_of(reader, follow=True) == ["kept"]
    mounts = sandbox.pods(reader)[0]["spec"]["containers"][0]["volumeMounts"]
    assert {mount["mountPath"]: mount.get("readOnly", False) for mount in mounts}.items() >= {
        ("/scratch", False),
        ("/data", True),
    }


def test_a_bucket_that_cannot_be_mounted_is_the_reason_given(sandbox):
    [jobset] = sandbox.stack.dry_run("true", team="evals", pool="solo", name="no-bucket", script_dir=sandbox.code)
    sandbox.create(json.loads(json.dumps(jobset).replace(sandbox.stack.outputs.buckets["data"].name, "deleted")))
    assert "bucket-data" in until(sandbox.stack.job("no-bucket"), lambda status: "mounted" in status.reason).reason
