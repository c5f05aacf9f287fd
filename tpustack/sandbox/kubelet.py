"""Stands in for every node's kubelet."""

import logging
import ssl
import threading
import time
from datetime import datetime

from tpustack.clients.kubernetes import PODS, Kind, Object
from tpustack.sandbox.pod import Machine, Pod
from tpustack.sandbox.processes import LOOPBACK
from tpustack.sandbox.web import Request, Server
from tpustack.spec.errors import TpustackError

_SERVICES = Kind("v1", "services")
_SCHEDULED = "spec.nodeName!="

_log = logging.getLogger(__name__)


class Kubelet:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._cluster = machine, machine.plane.cluster
        self._pods: dict[str, Pod] = {}
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(machine.layout.certificate, machine.layout.key)
        self.port = Server(self._serve_log, tls).server_port

    @property
    def pods(self) -> list[Pod]:
        return list(self._pods.values())

    def run_pods(self) -> None:
        while True:
            try:
                listing = self._cluster.find(PODS, None, fields=_SCHEDULED)
                for uid in self._pods.keys() - {pod["metadata"]["uid"] for pod in listing.objects}:
                    self._pods.pop(uid).gone = True
                for pod in listing.objects:
                    self._notice("MODIFIED", pod)
                for change, pod in self._cluster.watch(PODS, None, listing.version, 300, fields=_SCHEDULED):
                    self._notice(change, pod)
            except TpustackError as error:
                _log.warning("%s", error)
                time.sleep(1)

    def forget_pods(self) -> None:
        for pod in self.pods:
            pod.gone = True

    def shut_down(self, nodes: set[str]) -> None:
        """As when Google takes a spot host back."""
        for pod in self.pods:
            if pod.manifest["spec"]["nodeName"] in nodes:
                pod.lost_its_node = True

    def route(self, host: str, port: int) -> int | None:
        """The loopback port behind an address in the cluster: this kubelet's, or a controller's webhook."""
        if (host, port) == (LOOPBACK, self.port):
            return self.port
        for service in self._cluster.find(_SERVICES, None, fields=f"spec.clusterIP={host}").objects:
            for pod in self.pods:
                selected = (
                    service["spec"].get("selector", {}).items() <= pod.manifest["metadata"].get("labels", {}).items()
                )
                if selected and pod.namespace == service["metadata"]["namespace"] and pod.controller and pod.ready:
                    return pod.controller.webhook_port
        return None

    def _notice(self, change: str, manifest: Object) -> None:
        uid = manifest["metadata"]["uid"]
        if change == "DELETED":
            if uid in self._pods:
                self._pods.pop(uid).gone = True
        elif uid in self._pods:
            self._pods[uid].manifest = manifest
        else:
            self._pods[uid] = Pod(manifest, self._machine)
            threading.Thread(target=self._pods[uid].live, daemon=True).start()

    def _serve_log(self, request: Request) -> None:
        _, api, *names = request.route.split("/")
        pod = next((pod for pod in self.pods if [pod.namespace, pod.name] == names[:2]), None)
        if api != "containerLogs" or not pod or not (container := pod.containers.get(names[2])):
            return request.refuse(404, "the sandbox's nodes serve only the logs of containers that have started")
        query = request.query
        since = datetime.fromisoformat(query["sinceTime"]) if "sinceTime" in query else None
        request.send_response(200)
        request.send_header("Transfer-Encoding", "chunked")
        request.end_headers()
        for timestamp, text in pod.log(names[2]).lines(lambda: "follow" in query and container.exit_code is None):
            if not since or datetime.fromisoformat(timestamp) >= since:
                line = f"{timestamp} ".encode() + text if "timestamps" in query else text
                request.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        request.wfile.write(b"0\r\n\r\n")
        return None
