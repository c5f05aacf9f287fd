"""The `pulumi` on a sandbox's PATH: the real one, kept from writing the sandbox's key into a user's stack file.

Run as `python -m tpustack.sandbox.pulumi_wrapper SANDBOX ARGUMENTS...`.
"""

import os
import sys
from itertools import pairwise
from pathlib import Path

from tpustack.clients.files import pulumi_project_of
from tpustack.sandbox.engine import Engine
from tpustack.sandbox.layout import Layout
from tpustack.spec.errors import InputError


def check_arguments(arguments: list[str], stack: str) -> None:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("-") else [word])]
    named = [name for flag, name in pairwise(words) if flag in ("-s", "--stack")]
    if any(name.rpartition("/")[2] != stack for name in named) or words[:2] == ["stack", "init"]:
        raise InputError(f"this sandbox holds only the stack {stack}.")
    if "--secret" in words or "change-secrets-provider" in words:
        raise InputError("that would put the sandbox's key in your stack file. Use a shell outside the sandbox.")


def main(sandbox: str, *arguments: str) -> None:
    engine = Engine.load(Layout(Path(sandbox)))
    try:
        check_arguments(list(arguments), engine.stack)
        command = engine.command(arguments)
    except InputError as error:
        sys.exit(f"error: {error}")
    if pulumi_project_of(Path()) != Path(engine.project):
        os.chdir(engine.project)
    os.execve(command[0], command, engine.environment())


if __name__ == "__main__":
    main(*sys.argv[1:])
