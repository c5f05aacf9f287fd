"""One pod's life on its node: its volumes, its containers in order, its status and its end."""

import logging
import shutil
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tpustack.clients.http import RefusedError
from tpustack.clients.kubernetes import EVENTS, PODS, Object
from tpustack.sandbox.container import Container, launch_of, now
from tpustack.sandbox.container_log import ContainerLog
from tpustack.sandbox.control_plane import ControlPlane
from tpustack.sandbox.controller_pods import ControllerPod, program_of
from tpustack.sandbox.layout import Layout
from tpustack.sandbox.processes import LOOPBACK
from tpustack.spec.errors import TpustackError

_TICK_SECONDS = 0.1
_RESTART_SECONDS = 2
# A real pod is seen in its last phase before it goes, and the Job controller acts on what it sees.
_LINGER_SECONDS = 1.2

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Machine:
    """What all pods share."""

    layout: Layout
    plane: ControlPlane
    programs: Mapping[str, str]
    variables: Mapping[str, str]
    tag: str


class Pod:
    def __init__(self, manifest: Object, machine: Machine) -> None:
        self.manifest, self._machine = manifest, machine
        metadata, self._spec = manifest["metadata"], manifest["spec"]
        self.namespace, self.name, self._uid = metadata["namespace"], metadata["name"], metadata["uid"]
        self._directory: Path = machine.layout.pods / self._uid
        self.containers: dict[str, Container] = {}
        self.controller: ControllerPod | None = None
        self.ready = False
        self.gone = False
        self.lost_its_node = False
        self._restarts = 0
        self._kill_at: float | None = None
        self._reported: Object = {}
        self._started_at = now()

    def log(self, container: str) -> ContainerLog:
        return ContainerLog(self._machine.layout.container_logs / self.namespace / self.name / container)

    def live(self) -> None:
        try:
            if problem := self._missing_volume():
                self._report("Pending")
                self._announce("FailedMount", problem)
            while not self._is_stopping and self._missing_volume():
                time.sleep(1)
            succeeded = all(self._run([spec], "Pending") for spec in self._spec.get("initContainers", ()))
            succeeded = succeeded and self._run(self._spec["containers"], "Running")
        except Exception:
            _log.exception("The sandbox cannot run pod %s/%s.", self.namespace, self.name)
            for container in self.containers.values():
                container.signal(signal.SIGKILL)
            succeeded = False
        self.ready = False
        self._report("Succeeded" if succeeded else "Failed")
        while not self._is_deleted:
            time.sleep(0.5)
        if self._kill_at is not None:
            time.sleep(_LINGER_SECONDS)
        shutil.rmtree(self._directory, ignore_errors=True)
        if not self.gone:
            self._machine.plane.cluster.delete(PODS, self.namespace, self.name, gracePeriodSeconds=0)

    @property
    def _is_deleted(self) -> bool:
        return self.gone or "deletionTimestamp" in self.manifest["metadata"]

    @property
    def _is_stopping(self) -> bool:
        return self._is_deleted or self.lost_its_node

    def _run(self, specs: list[Object], phase: str) -> bool:
        """Runs containers side by side, and says whether all succeeded."""
        if self._is_stopping:
            return False
        for spec in specs:
            self._start(spec)
        while True:
            codes = [self.containers[spec["name"]].exit_code for spec in specs]
            if self._is_stopping:
                self._stop()
            elif ended := [spec for spec, code in zip(specs, codes, strict=True) if self._restarts_after(code, phase)]:
                self.ready = False
                time.sleep(_RESTART_SECONDS)
                self._restarts += 1
                for spec in ended:
                    self._start(spec)
                continue
            if None not in codes:
                return not any(codes)
            if phase == "Running" and not self.ready:
                self.ready = self.controller is None or self.controller.is_ready()
            self._report(phase)
            time.sleep(_TICK_SECONDS)

    def _restarts_after(self, code: int | None, phase: str) -> bool:
        policy = self._spec["restartPolicy"]
        return code is not None and policy != "Never" and bool(code or (policy, phase) == ("Always", "Running"))

    def _start(self, spec: Object) -> None:
        machine, root = self._machine, self._directory / "containers" / spec["name"]
        if program := program_of(spec["image"], machine.programs):
            self.controller = ControllerPod(self.manifest, program, root, machine.plane, machine.layout)
            launch = self.controller.launch()
        else:
            self._mount(spec, root)
            launch = launch_of(self.manifest, spec, root, machine.variables)
        tag = f"{machine.tag}/{self._uid}/{spec['name']}/"
        self.containers[spec["name"]] = Container(launch, self.log(spec["name"]), tag)

    def _stop(self) -> None:
        if self._kill_at is None:
            own_grace = self._spec["terminationGracePeriodSeconds"]
            self._kill_at = time.monotonic() + self.manifest["metadata"].get("deletionGracePeriodSeconds", own_grace)
            number = signal.SIGTERM
        elif self.gone or time.monotonic() > self._kill_at:
            number = signal.SIGKILL
        else:
            return
        for container in self.containers.values():
            container.signal(number)

    def _missing_volume(self) -> str | None:
        for volume in self._spec.get("volumes", ()):
            if "csi" not in volume:
                continue
            if self.manifest["metadata"].get("annotations", {}).get("gke-gcsfuse/volumes") != "true":
                return "the pod does not ask for the GCS FUSE sidecar"
            if not self._source_of(volume).is_dir():
                return f"the bucket of volume {volume['name']} does not exist"
        return None

    def _mount(self, spec: Object, root: Path) -> None:
        volumes = {volume["name"]: volume for volume in self._spec.get("volumes", ())}
        for mount in spec.get("volumeMounts", ()):
            source, target = self._source_of(volumes[mount["name"]]), root / mount["mountPath"].strip("/")
            source.mkdir(parents=True, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                target.symlink_to(source)

    def _source_of(self, volume: Object) -> Path:
        if "csi" in volume:
            return self._machine.layout.buckets / str(volume["csi"]["volumeAttributes"]["bucketName"])
        return self._directory / "volumes" / str(volume["name"])

    def _announce(self, reason: str, message: str) -> None:
        pod = {"kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": self._uid}
        metadata = {"namespace": self.namespace, "generateName": f"{self.name}."}
        event = {"metadata": metadata, "involvedObject": pod, "type": "Warning", "reason": reason, "message": message}
        self._machine.plane.cluster.create(EVENTS, event)

    def _report(self, phase: str) -> None:
        conditions = [{"type": kind, "status": str(self.ready)} for kind in ("Ready", "ContainersReady")]
        if self.lost_its_node and (self._kill_at is not None or not self.containers):
            conditions.append({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"})
        status = {
            "phase": phase,
            "conditions": conditions,
            "hostIP": LOOPBACK,
            "podIP": LOOPBACK,
            "startTime": self._started_at,
            "initContainerStatuses": [self._status_of(spec) for spec in self._spec.get("initContainers", ())],
            "containerStatuses": [self._status_of(spec) for spec in self._spec["containers"]],
        }
        if status == self._reported or self.gone:
            return
        try:
            self._machine.plane.cluster.api.call(
                "PATCH",
                PODS.path(self.namespace, self.name, "status"),
                json={"metadata": {"uid": self._uid}, "status": status},
                headers={"Content-Type": "application/strategic-merge-patch+json"},
                patience_seconds=60,
            )
        except TpustackError as error:
            if not (isinstance(error, RefusedError) and error.status == 404):
                _log.warning("Pod %s/%s: %s", self.namespace, self.name, error)
        self._reported = status

    def _status_of(self, spec: Object) -> Object:
        container = self.containers.get(spec["name"])
        return {
            "name": spec["name"],
            "image": spec["image"],
            "imageID": "",
            "ready": self.ready,
            "restartCount": self._restarts,
            "state": container.state if container else {"waiting": {"reason": "ContainerCreating"}},
        }
