"""Uploads a job's code and creates its JobSet."""

import getpass
import logging
import re
import secrets
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TypedDict

from rich.filesize import decimal

from tpustack.clients.archive import Archive
from tpustack.clients.http import RefusedError
from tpustack.clients.kubernetes import JOBSETS, Kubernetes, Object
from tpustack.manifests.jobset import Code, jobset
from tpustack.spec.errors import InputError
from tpustack.spec.job import JobSpec, place
from tpustack.spec.outputs import StackOutputs

_SUBMISSION_ANNOTATION = "tpustack/submission"

_log = logging.getLogger(__name__)


class JobOptions(TypedDict, total=False):
    """The flags of `tpustack submit`. `None` means the default."""

    name: str | None
    team: str | None
    pool: str | None
    tpu_type: str | None
    num_slices: int | None
    image: str | None
    script_dir: str | Path | None
    env: Mapping[str, str] | None
    priority: str | None
    max_restarts: int | None
    max_runtime: str | timedelta | None


class Submission:
    """A job that has passed every check that needs no connection."""

    def __init__(self, outputs: StackOutputs, command: str | Sequence[str], options: JobOptions) -> None:
        values = {key: value for key, value in options.items() if value is not None and key != "script_dir"}
        values.setdefault("name", _default_name())
        values["command" if isinstance(command, str) else "argv"] = command
        self._outputs, self._job = outputs, JobSpec.parse(**values)
        self._placement = place(self._job, outputs)
        self._archive = Archive(Path(options.get("script_dir") or ".").expanduser())
        for link in self._archive.dangling_links()[:5]:
            _log.warning("%s links to outside the script directory, so the job will not find it.", link)
        self._code = Code(self._placement.team.bucket, self._archive.sha256())

    def manifest(self) -> Object:
        return jobset(self._job, self._placement, self._outputs, self._code)

    def send(self, cluster: Kubernetes) -> Object:
        namespace, name = self._placement.team.namespace, self._job.name
        # Asked before a long upload, this also finds a cluster that is out of reach.
        if cluster.get(JOBSETS, namespace, name):
            raise self._name_taken()
        self._upload()
        manifest, submission = self.manifest(), str(uuid.uuid4())
        manifest["metadata"]["annotations"][_SUBMISSION_ANNOTATION] = submission
        try:
            return cluster.create(JOBSETS, manifest)
        except RefusedError as error:
            if error.status != 409:
                raise
        # If the reply to a first try was lost, the job in the way is this very one.
        found = cluster.get(JOBSETS, namespace, name)
        if found and found["metadata"].get("annotations", {}).get(_SUBMISSION_ANNOTATION) == submission:
            return found
        raise self._name_taken()

    def _upload(self) -> None:
        from tpustack.clients.storage import Storage  # Slow to import, and a dry run never needs it.

        storage, archive = Storage(), self._archive
        if storage.exists(self._code.bucket, self._code.object_name):
            _log.info("The code is unchanged, so there is nothing to upload.")
            return
        _log.info(
            "Uploading the code: %s in %d file%s.", decimal(archive.size), archive.files, "s" * (archive.files != 1)
        )
        with tempfile.TemporaryFile() as packed:
            self._code = Code(self._code.bucket, archive.compress(packed))
            storage.write_once(self._code.bucket, self._code.object_name, packed)

    def _name_taken(self) -> InputError:
        return InputError(
            f"team {self._placement.team_name} already has a job called {self._job.name}. "
            f"Choose another --name, or remove it with `tpustack cancel {self._job.name}`."
        )


def _default_name() -> str:
    try:
        user = re.sub(r"^[^a-z]+|[^a-z0-9]", "", getpass.getuser().lower())[:16]
    except (KeyError, OSError):
        user = ""
    return f"{user or 'job'}-{time.strftime('%m%d-%H%M')}-{secrets.token_hex(2)}"
