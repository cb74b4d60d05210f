"""Installs a job's requirements: once in each worker, by the first task process to need them."""

import importlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from kreduce.model.pulse import Pulse
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.spec import Spec
from kreduce.program import requirements_site
from kreduce.program.packages import installed_versions, package_name
from kreduce.storage.locks import locked

_SITE = "kreduce-site"
# What kreduce itself runs on in a task process, which can hold only one version of each.
SHARED = (
    *("backports-zstd", "cramjam", "kreduce", "lz4", "mrjob", "msgspec"),
    *("obstore", "protobuf", "pyarrow", "zlib-ng"),
)


def provide(spec: Spec, pins: Mapping[str, str], folder: Path, pulse: Pulse) -> dict[str, str]:
    """Returns each package's version. `pins` are those that the job's first worker got."""
    packages, log, done = folder / "kreduce-requirements", folder / "pip.log", folder / "installed"
    in_process = not spec.streaming  # a command is a process of its own, and may have any version
    own = installed_versions([path for path in sys.path if path != str(packages)])
    shared = {name: own[name] for name in SHARED if name in own and in_process}
    pulse.place = "pip install"
    log.touch()
    with locked(folder / "pip.lock", lambda: _watch(log, pulse)):
        if not done.exists():
            _install(spec.requirements, pins, shared, packages, log, pulse)
            done.touch()
    pulse.place = ""
    installed = installed_versions([str(packages)])
    if in_process:
        for name, version in installed.items():
            if own.get(name, version) != version:
                _make_way(name, own[name], packages)
        importlib.invalidate_caches()
        requirements_site.add_site(str(packages))
    _prepend("PATH", packages / "bin")
    _prepend("PYTHONPATH", packages)
    if any(packages.glob("*.pth")):
        _prepend("PYTHONPATH", packages / _SITE)
    return dict(pins) or installed


def _prepend(variable: str, path: Path) -> None:
    others = (each for each in os.environ.get(variable, "").split(os.pathsep) if each != str(path))
    os.environ[variable] = os.pathsep.join([str(path), *filter(None, others)])


def _make_way(name: str, own_version: str, packages: Path) -> None:
    """Forgets a package's loaded modules, so that job code imports the version it asked for."""
    from importlib.metadata import distributions

    if name in SHARED:
        raise _clash(name, own_version)
    for found in distributions(name=name, path=[str(packages)]):
        for file in found.files or ():
            module = ".".join([*file.parts[:-1], file.name.partition(".")[0]])
            module = module.removesuffix(".__init__")
            loaded = getattr(sys.modules.get(module), "__file__", None)
            if loaded and not loaded.startswith(str(packages)):
                if not loaded.endswith(".py"):  # compiled code cannot be unloaded
                    raise _clash(name, own_version)
                del sys.modules[module]


def _clash(name: str, version: str) -> TaskError:
    return TaskError(
        Reason.INVALID_JOB,
        f"the requirements need another {name} than {version}, which kreduce runs on in the same"
        f" process: let them allow {name}=={version}, or install kreduce together with them (on a"
        " cluster, in an --image)",
    )


def _watch(log: Path, pulse: Pulse) -> None:
    """While pip prints, the task counts as advancing."""
    time.sleep(0.1)
    pulse.progress[0] = log.stat().st_size


def _install(
    requirements: Sequence[str],
    pins: Mapping[str, str],
    shared: Mapping[str, str],
    packages: Path,
    log: Path,
    pulse: Pulse,
) -> None:
    """With --target pip ignores what is installed, so it is told the `shared` versions."""
    listing = packages.with_name("requirements.txt")
    listing.write_text("\n".join(requirements))
    constraints = packages.with_name("constraints.txt")
    # Beside hashes pip takes no other constraint, and the hashes have pinned everything.
    pinned = {} if any("--hash" in line for line in requirements) else {**pins, **shared}
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in pinned.items()))
    command = [sys.executable, "-Pu", "-m", "pip", "install", "--no-input", "--no-cache-dir"]
    command += ["--disable-pip-version-check", "--upgrade", f"--target={packages}", f"-r{listing}"]
    command += [f"-c{constraints}"]
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as pip:
        while pip.poll() is None:
            _watch(log, pulse)
    if pip.returncode:
        said = log.read_text(errors="replace").strip()
        errors = [line for line in said.splitlines() if line.lower().startswith("error")]
        message = f"pip could not install the requirements: {(errors or [said])[-1]}"
        if changed := re.search(r"requested \(constraint\) (([^\s=]+)\S*)", said):
            if (name := package_name(changed[2])) in shared:
                clash = _clash(name, shared[name])
                clash.traceback = said  # which tells who needs the other version
                raise clash
            message = f"the job began with {changed[1]}, which pip can no longer get: run it again"
        raise TaskError(Reason.REQUIREMENTS_FAILED, message, traceback=said)
    (packages / _SITE).mkdir(parents=True, exist_ok=True)
    shutil.copy(requirements_site.__file__, packages / _SITE / "sitecustomize.py")
