"""Stands in for the part of Cloud Storage's API that jobs use. A bucket is a directory."""

import base64
import json
import re
import uuid
from pathlib import Path
from urllib.parse import unquote

import google_crc32c

from tpustack.sandbox.layout import write_atomically
from tpustack.sandbox.web import Request

_OBJECT = re.compile(r"(?:/download|/upload)?/storage/v1/b/(?P<bucket>[a-z0-9][\w.-]*)/o(?:/(?P<name>.+))?")


class StorageApi:
    def __init__(self, buckets: Path) -> None:
        self._buckets = buckets
        self._uploads: dict[str, tuple[Path, bytearray]] = {}

    def __call__(self, request: Request) -> None:
        match = _OBJECT.fullmatch(request.route)
        if not match or not (bucket := self._buckets / match["bucket"]).is_dir():
            return request.refuse(404, "The specified bucket does not exist")
        if request.command == "PUT":
            return self._continue_upload(request)
        name = unquote(match["name"] or "") if request.command == "GET" else json.loads(request.body())["name"]
        path = bucket / name
        if not path.resolve().is_relative_to(bucket.resolve()):
            return request.refuse(400, f"{name} cannot be kept in a directory")
        if request.command == "POST":
            return self._start_upload(request, path)
        if not path.is_file():
            return request.refuse(404, f"No such object: {match['bucket']}/{name}")
        return request.reply(200, path.read_bytes() if request.query.get("alt") == "media" else {"name": name})

    def _start_upload(self, request: Request, path: Path) -> None:
        if request.query.get("ifGenerationMatch") == "0" and path.exists():
            return request.refuse(412, "The object exists")
        upload = uuid.uuid4().hex
        self._uploads[upload] = (path, bytearray())
        return request.reply(200, Location=f"{request.server.url}{request.route}?upload_id={upload}")

    def _continue_upload(self, request: Request) -> None:
        path, content = self._uploads[request.query["upload_id"]]
        content += request.body()
        if request.headers["Content-Range"].endswith("/*"):
            return request.reply(308, Range=f"bytes=0-{len(content) - 1}")
        del self._uploads[request.query["upload_id"]]
        write_atomically(path, bytes(content))
        checksum = base64.b64encode(google_crc32c.value(bytes(content)).to_bytes(4)).decode()
        return request.reply(200, {"name": path.name, "crc32c": checksum})
