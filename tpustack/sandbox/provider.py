"""A Pulumi provider plugin that stands in for pulumi-gcp's, and for pulumi-kubernetes's in a plan.

Run as `python -m tpustack.sandbox.provider SANDBOX VERSION`.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from pulumi.runtime.proto import plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as proto

from tpustack.sandbox.gke import RejectedError
from tpustack.sandbox.google import PROJECT_NUMBER, Google, Properties, forces_replacement
from tpustack.sandbox.layout import Layout
from tpustack.sandbox.processes import LOOPBACK

_MAX_CONCURRENT_CALLS = 512


class StandInProvider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, google: Google, version: str) -> None:
        self._google, self._version = google, version

    def GetPluginInfo(self, request: empty_pb2.Empty, context: Any) -> plugin_pb2.PluginInfo:
        return plugin_pb2.PluginInfo(version=self._version)

    def Configure(self, request: proto.ConfigureRequest, context: Any) -> proto.ConfigureResponse:
        return proto.ConfigureResponse(supportsPreview=True)

    def CheckConfig(self, request: proto.CheckRequest, context: Any) -> proto.CheckResponse:
        return proto.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: proto.DiffRequest, context: Any) -> proto.DiffResponse:
        return proto.DiffResponse()

    def Cancel(self, request: empty_pb2.Empty, context: Any) -> empty_pb2.Empty:
        return empty_pb2.Empty()

    def Invoke(self, request: proto.InvokeRequest, context: Any) -> proto.InvokeResponse:
        if request.tok != "gcp:organizations/getProject:getProject":
            context.abort(grpc.StatusCode.UNKNOWN, f"{request.tok} needs Google, and has no stand-in")
        response = proto.InvokeResponse()
        getattr(response, "return").update(_plain(request.args) | {"number": PROJECT_NUMBER})
        return response

    def Check(self, request: proto.CheckRequest, context: Any) -> proto.CheckResponse:
        return proto.CheckResponse(inputs=request.news)

    def Diff(self, request: proto.DiffRequest, context: Any) -> proto.DiffResponse:
        changed = list(_differences(_plain(request.old_inputs), _plain(request.news)))
        replacing = {path for path in changed if forces_replacement(_kind(request.urn), path)}
        kinds = {False: proto.PropertyDiff.UPDATE, True: proto.PropertyDiff.UPDATE_REPLACE}
        return proto.DiffResponse(
            changes=proto.DiffResponse.DIFF_SOME if changed else proto.DiffResponse.DIFF_NONE,
            diffs=sorted({path.partition(".")[0] for path in changed}),
            replaces=sorted({path.partition(".")[0] for path in replacing}),
            detailedDiff={path: proto.PropertyDiff(kind=kinds[path in replacing], inputDiff=True) for path in changed},
            hasDetailedDiff=True,
            deleteBeforeReplace=True,  # As the real provider does for every resource that is given its name.
        )

    def Create(self, request: proto.CreateRequest, context: Any) -> proto.CreateResponse:
        kind = _kind(request.urn)
        resource_id, outputs = self._google.describe(kind, _plain(request.properties))
        if not request.preview:
            with _answering_for_google(context):
                self._google.create(kind, resource_id, outputs)
        return proto.CreateResponse(id=resource_id, properties=_struct(outputs))

    def Update(self, request: proto.UpdateRequest, context: Any) -> proto.UpdateResponse:
        kind = _kind(request.urn)
        _, outputs = self._google.describe(kind, _plain(request.news))
        if not request.preview:
            with _answering_for_google(context):
                self._google.update(kind, request.id, outputs)
        return proto.UpdateResponse(properties=_struct(outputs))

    def Read(self, request: proto.ReadRequest, context: Any) -> proto.ReadResponse:
        outputs = self._google.read(_kind(request.urn), request.id)
        if outputs is None:
            return proto.ReadResponse()
        return proto.ReadResponse(id=request.id, properties=_struct(outputs), inputs=request.inputs)

    def Delete(self, request: proto.DeleteRequest, context: Any) -> empty_pb2.Empty:
        with _answering_for_google(context):
            self._google.delete(_kind(request.urn), request.id, _plain(request.properties))
        return empty_pb2.Empty()


@contextmanager
def _answering_for_google(context: Any) -> Iterator[None]:
    try:
        yield
    except RejectedError as error:
        context.abort(grpc.StatusCode.UNKNOWN, str(error))


def _differences(old: Properties, new: Properties, prefix: str = "") -> Iterator[str]:
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if isinstance(before, dict) and isinstance(after, dict) and all(map(str.isalnum, before | after)):
            yield from _differences(before, after, f"{prefix}{key}.")
        else:
            yield prefix + key


def _kind(urn: str) -> str:
    return urn.split("::")[2].rpartition(":")[2]


def _plain(struct: struct_pb2.Struct) -> Properties:
    return json_format.MessageToDict(struct)


def _struct(properties: Properties) -> struct_pb2.Struct:
    return json_format.ParseDict(properties, struct_pb2.Struct())


def main(sandbox: str, version: str, *_engine_arguments: str) -> None:
    server = grpc.server(ThreadPoolExecutor(_MAX_CONCURRENT_CALLS))
    provider = StandInProvider(Google(Layout(Path(sandbox))), version)
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(provider, server)
    port = server.add_insecure_port(f"{LOOPBACK}:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
