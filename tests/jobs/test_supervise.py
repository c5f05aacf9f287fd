"""The script that runs a job's command, run by real shells."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tpustack.manifests.scripts import SUPERVISE

CHECKPOINTER = """
import signal, sys, time
def checkpoint(*_):
    time.sleep(0.5)
    print("saving", flush=True)
    open("checkpoint", "w").close()
    sys.exit(0)
signal.signal(signal.SIGTERM, checkpoint)
open("started", "w").close()
time.sleep(60)
"""


@pytest.fixture(params=["/bin/sh", "bash"], scope="module")
def shell(request):
    return shutil.which(request.param)


def supervise(shell, *words, **options):
    command = [shell, "-c", SUPERVISE, "tpustack", *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True, **options)


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("script", "exit 7"), 7),
        (("script", "true # a comment"), 0),
        (("script", "kill -9 $$"), 137),
        (("argv", "sh", "-c", "exit 42"), 42),
        (("argv", "no-such-program"), 127),
    ],
)
def test_the_exit_code_is_kept(shell, words, code):
    assert supervise(shell, *words).wait(10) == code


@pytest.mark.parametrize(
    "script",
    [
        '"$PYTHON" train.py',
        '"$PYTHON" train.py | cat | cat',
        'true && ("$PYTHON" train.py; true) 2>&1 | tee log',
        'timeout 100 "$PYTHON" train.py; true',  # In a process group of its own.
        'setsid -w "$PYTHON" train.py; true',
        '("$PYTHON" train.py &); sleep 60',  # An orphan.
    ],
)
def test_sigterm_reaches_every_process_and_the_checkpoint_finishes(shell, script, tmp_path):
    (tmp_path / "train.py").write_text(CHECKPOINTER)
    process = supervise(shell, "script", script, cwd=tmp_path, env={"PYTHON": sys.executable, "PATH": "/usr/bin:/bin"})
    while not (tmp_path / "started").exists() and process.poll() is None:
        time.sleep(0.02)

    process.send_signal(signal.SIGTERM)

    assert process.wait(20) == 143, "exit 0 would make Kubernetes count an interrupted job as done"
    assert (tmp_path / "checkpoint").exists()
    assert "saving" in process.stdout.read()


def test_it_needs_no_program_but_the_shell(shell):
    process = supervise(shell, "script", "echo ran; exit 3", env={"PATH": "/nowhere"})
    assert (process.communicate()[0], process.returncode) == ("ran\n", 3)


def test_its_own_variables_never_reach_the_command(shell):
    variables = dict.fromkeys(["status", "pid", "line", "command_pid", "family"], "the user's")
    process = supervise(shell, "script", 'echo "$status $pid $line $command_pid $family"', env=variables)
    assert process.communicate()[0].split() == ["the", "user's"] * 5


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=4))
def test_any_arguments_arrive_unchanged(words):
    echo = "import json, sys; print(json.dumps(sys.argv[1:]))"
    process = supervise("/bin/sh", "argv", sys.executable, "-ISXutf8", "-c", echo, *words)
    assert json.loads(process.communicate()[0]) == words
