"""Cloud Storage."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from google.api_core import exceptions as api
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from google.cloud.storage.retry import DEFAULT_RETRY

from tpustack.clients.credentials import google_credentials
from tpustack.clients.http import RefusedError, UnreachableError, plain_errors

_SERVICE = "Cloud Storage"
_RETRY = DEFAULT_RETRY.with_timeout(20)
_CHUNK_BYTES = 32 << 20
# With either set, the library talks to another host, which must not get the user's token.
_ENDPOINT_OVERRIDES = ("STORAGE_EMULATOR_HOST", "API_ENDPOINT_OVERRIDE")


class Storage:
    def __init__(self) -> None:
        elsewhere = any(os.environ.get(name) for name in _ENDPOINT_OVERRIDES)
        credentials = AnonymousCredentials() if elsewhere else google_credentials()
        self._client = storage.Client(project=None, credentials=credentials)

    def exists(self, bucket: str, name: str) -> bool:
        with _errors():
            return bool(self._client.bucket(bucket).blob(name).exists(retry=_RETRY))

    def read(self, bucket: str, name: str) -> bytes:
        with _errors():
            return bytes(self._client.bucket(bucket).blob(name).download_as_bytes(retry=_RETRY))

    def write_once(self, bucket: str, name: str, content: IO[bytes]) -> None:
        """For objects that are named after their content: if another upload won the race, it wrote the same."""
        blob = self._client.bucket(bucket).blob(name, chunk_size=_CHUNK_BYTES)
        with _errors(), suppress(api.PreconditionFailed):
            blob.upload_from_file(content, rewind=True, if_generation_match=0, retry=_RETRY)


@contextmanager
def _errors() -> Iterator[None]:
    try:
        with plain_errors(_SERVICE):
            yield
    except api.ClientError as error:
        raise RefusedError(_SERVICE, error.code or 400, " ".join(error.message.split())) from error
    except api.GoogleAPIError as error:
        raise UnreachableError(f"cannot reach {_SERVICE}. Check your network, and try again.") from error
