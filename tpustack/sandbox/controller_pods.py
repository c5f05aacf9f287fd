"""Runs the real Kueue and JobSet in the pods that their charts create."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import requests
import yaml

from tpustack.clients.kubernetes import Kind, Object
from tpustack.sandbox.container import Launch
from tpustack.sandbox.control_plane import ControlPlane
from tpustack.sandbox.layout import Layout, write_atomically
from tpustack.sandbox.processes import LOOPBACK, free_port

_CONFIG_MAPS = Kind("v1", "configmaps")
_SECRETS = Kind("v1", "secrets")
_ACCOUNTS = Kind("v1", "serviceaccounts")
_YEAR_SECONDS = 365 * 86400


def program_of(image: str, programs: Mapping[str, str]) -> Path | None:
    name = image.rpartition("/")[2].partition(":")[0]
    return Path(programs[name]) if name in programs else None


class ControllerPod:
    """It gets the chart's configuration and service account. Only its addresses and certificates differ."""

    def __init__(self, pod: Object, program: Path, root: Path, plane: ControlPlane, layout: Layout) -> None:
        self._pod, self._program, self._root, self._plane, self._layout = pod, program, root, plane, layout
        self._namespace = pod["metadata"]["namespace"]
        self._is_kueue = program.name == "kueue"
        self._health_port, self.webhook_port = free_port(), free_port()
        self._certificates = root / "certificates"

    def launch(self) -> Launch:
        write_atomically(self._root / "config.json", json.dumps(self._config()))
        write_atomically(self._root / "kubeconfig", self._plane.kubeconfig_for(self._token()))
        arguments = [arg for arg in self._pod["spec"]["containers"][0]["args"] if not arg.startswith("--config")]
        if self._is_kueue:
            arguments.append("--feature-gates=VisibilityOnDemand=false")
        variables = {"KUBECONFIG": str(self._root / "kubeconfig"), "HOME": str(self._root)}
        return Launch([str(self._program), "--config=config.json", *arguments], variables, self._root)

    def is_ready(self) -> bool:
        if self._is_kueue:
            self._mount_certificates()
        with suppress(requests.RequestException):
            return requests.get(f"http://{LOOPBACK}:{self._health_port}/readyz", timeout=5).ok
        return False

    def _config(self) -> Object:
        stored = self._plane.cluster.get(_CONFIG_MAPS, self._namespace, self._volume("configMap")["name"]) or {}
        config: Object = yaml.safe_load(stored["data"]["controller_manager_config.yaml"])
        config |= {
            "health": {"healthProbeBindAddress": f"{LOOPBACK}:{self._health_port}"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": LOOPBACK, "port": self.webhook_port, "certDir": str(self._certificates)},
            "leaderElection": {"leaderElect": False},
        }
        if self._is_kueue:
            config["namespace"] = self._namespace
        else:
            # JobSet looks for the certificates that it makes in a fixed directory, outside the sandbox.
            config["internalCertManagement"] = {"enable": False}
            config["webhook"]["certDir"] = str(self._layout.certificate.parent)
        return config

    def _token(self) -> str:
        path = _ACCOUNTS.path(self._namespace, self._pod["spec"]["serviceAccountName"], "token")
        request = {"spec": {"expirationSeconds": _YEAR_SECONDS}}
        return str(self._plane.cluster.api.call("POST", path, json=request)["status"]["token"])

    def _mount_certificates(self) -> None:
        """Kueue writes them to a Secret, and waits for the kubelet to bring them to its disk."""
        if (self._certificates / "tls.crt").exists():
            return
        secret = self._plane.cluster.get(_SECRETS, self._namespace, self._volume("secret")["secretName"]) or {}
        for name, content in sorted(secret.get("data", {}).items(), reverse=True):
            write_atomically(self._certificates / name, base64.b64decode(content))

    def _volume(self, kind: str) -> Object:
        return next(dict(volume[kind]) for volume in self._pod["spec"]["volumes"] if kind in volume)
