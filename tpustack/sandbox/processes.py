"""Starts and ends the sandbox's processes, and no others."""

import os
import shlex
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from tpustack.sandbox.layout import write_atomically

LOOPBACK = "127.0.0.1"
TAG_VARIABLE = "TPUSTACK_SANDBOX_TAG"
"""Inherited by every descendant, so that even an orphan in a session of its own can be found."""


def _tagged(tag: str) -> list[psutil.Process]:
    """The processes whose tag starts with `tag`, and their descendants."""
    found: dict[int, psutil.Process] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid not in found and process.environ().get(TAG_VARIABLE, "").startswith(tag):
                found |= {member.pid: member for member in (process, *process.children(recursive=True))}
    found.pop(os.getpid(), None)
    return [process for process in found.values() if _is_running(process)]


def kill_tagged(tag: str) -> list[psutil.Process]:
    """Nothing in a sandbox is worth a graceful stop. It repeats, since a process may fork as it is found."""
    killed: list[psutil.Process] = []
    while processes := _tagged(tag):
        killed += processes
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        if not wait_until(lambda: not any(map(_is_running, processes)), seconds=10):
            break
    return killed


def wait_until(is_done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def write_launcher(path: Path, *argv: str | Path) -> None:
    """An executable that runs `argv`, followed by its own arguments."""
    write_atomically(path, f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n')
    path.chmod(0o755)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
