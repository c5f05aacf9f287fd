"""Other people's programs, installed by name and version into the user's cache."""

import asyncio
import hashlib
import logging
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tpustack.sandbox.layout import Layout
from tpustack.spec.errors import TpustackError

_log = logging.getLogger(__name__)


def cache_dir() -> Path:
    return Path(os.environ.get("TPUSTACK_CACHE") or user_cache_path("tpustack")).absolute()


def installed(name: str, recipe: str, install: Callable[[Path], None]) -> Path:
    """The directory that `install` has filled, now or earlier. A new `recipe` gets a new directory."""
    target = cache_dir() / "tools" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    done = target / ".installed"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not done.exists():
            shutil.rmtree(target, ignore_errors=True)
            target.mkdir()
            install(target)
            done.touch()
    return target


def from_conda_forge(name: str, *packages: str) -> Path:
    """A prefix that holds the packages. It may have a Python of its own, so keep its `bin` off PATH."""

    async def fetch(prefix: Path) -> None:
        from rattler import Gateway, VirtualPackage, install, solve

        downloads = cache_dir() / "conda"
        gateway = Gateway(cache_dir=downloads / "index")
        records = await solve(["conda-forge"], packages, gateway=gateway, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    def install_once(prefix: Path) -> None:
        _log.info("Installing %s from conda-forge.", ", ".join(packages))
        try:
            asyncio.run(fetch(prefix))
        except Exception as error:  # py-rattler's errors share no narrower class.
            raise TpustackError(f"cannot install {', '.join(packages)} from conda-forge: {error}") from error

    return installed(name, " ".join(packages), install_once)


def pulumi() -> Path:
    """The user's own, if they have one. A sandbox's wrapper does not count."""
    directories = [entry for entry in os.get_exec_path() if not Layout(Path(entry).parent).marker.exists()]
    if own := shutil.which("pulumi", path=os.pathsep.join(directories)):
        return Path(own).absolute()
    return from_conda_forge("pulumi", "pulumi-core==3.125.0", "pulumi-sdk-python==3.125.0") / "bin" / "pulumi"


def kubernetes() -> Path:
    """The directory of etcd, kubectl and the control plane's programs."""
    if sys.platform != "linux":
        raise TpustackError("the sandbox runs only on Linux. `check` and `plan` do not need it.")
    packages = ("kubernetes-server==1.34.3", "kubernetes-client==1.34.3", "etcd==3.4.16")
    return from_conda_forge("kubernetes", *packages) / "bin"
