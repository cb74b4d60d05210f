"""Where a job's files lie: on its claim, on a volume of its template, or on S3."""

import posixpath

from kreduce.model.paths import check_paths
from kreduce.model.settings import is_remote
from kreduce.model.spec import Spec
from kreduce_operator.k8s.names import VOLUME_PATH, Manifest
from kreduce_operator.k8s.templates import worker_container


def _absolute(path: str) -> str:
    if is_remote(path):
        return path.rstrip("/")
    return posixpath.normpath(posixpath.join(VOLUME_PATH, path))


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def overlap(one: str, other: str) -> bool:
    return _within(one, other) or _within(other, one)


def _code_may_name_paths(spec: Spec) -> bool:
    """Whether an input may get its paths, perhaps relative ones, from `Input(paths=)`."""
    inputs = spec.all_inputs.values()
    if spec.streaming or (inputs and all(each.paths for each in inputs)):
        return False
    return spec.code is None or "paths" in spec.code or bool(spec.files_from or spec.stored_files)


class Places:
    def __init__(self, spec: Spec, template: Manifest) -> None:
        """Raises ValueError if the job would write where no other pod can read."""
        check_paths(spec)
        volumes = {each["name"]: each for each in template.get("spec", {}).get("volumes", [])}
        self._mounts = {
            _absolute(mount["mountPath"]): (mount, volumes.get(mount["name"], {}))
            for mount in worker_container(template).get("volumeMounts", [])
        }
        self._claim_name = spec.storage.claim
        output = _absolute(spec.output.path)
        if spec.storage.scratch:
            self.scratch = _absolute(spec.storage.scratch)
        elif is_remote(output):
            parent = output if output.count("/") == 2 else posixpath.dirname(output)
            self.scratch = f"{parent}/_kreduce"
        else:
            self.scratch = f"{VOLUME_PATH}/.kreduce"

        # Spelled alike by all jobs of the namespace that write there.
        self.output = self._lasting(output, "output.path")
        self._lasting(self.scratch, "storage.scratch")
        cache = _absolute(spec.cache) if spec.cache else None
        self.cache = cache and self._lasting(cache, "cache")

        paths = [*map(_absolute, spec.input_paths + spec.stored_files), output, cache or output]
        self.paths = paths  # all that the job reads or writes, but for scratch
        self.need_claim = _code_may_name_paths(spec) or any(
            self._mount_of(path) == VOLUME_PATH for path in [*paths, self.scratch]
        )
        self.claim = None
        if (self.need_claim or spec.storage.claim_name) and VOLUME_PATH not in self._mounts:
            self.claim = self._claim_name

    def _mount_of(self, path: str) -> str | None:
        folders = [folder for folder in (VOLUME_PATH, *self._mounts) if _within(path, folder)]
        return max(folders, key=len, default=None)

    def _volume_of(self, folder: str | None) -> tuple[Manifest, Manifest]:
        own = {"persistentVolumeClaim": {"claimName": self._claim_name}}
        return self._mounts.get(folder or "", ({}, own))

    def on_claim(self, path: str) -> tuple[str, str] | None:
        """The claim that holds an absolute path, and the path from its top."""
        mount, volume = self._volume_of(folder := self._mount_of(path))
        if folder is None or "persistentVolumeClaim" not in volume:
            return None
        inside = posixpath.normpath(f"./{mount.get('subPath', '')}/{path.removeprefix(folder)}")
        return volume["persistentVolumeClaim"]["claimName"], inside

    def _lasting(self, path: str, field: str) -> str:
        if is_remote(path):
            return path
        _, volume = self._volume_of(folder := self._mount_of(path))
        if folder is None or "emptyDir" in volume or "ephemeral" in volume:
            raise ValueError(
                f"{field} {path} would be lost with the pod: give a relative path, an s3:// path,"
                " or one on a lasting volume of the template"
            )
        return ":/".join(found).removesuffix("/.") if (found := self.on_claim(path)) else path
