"""Turns a JobRequest into objects, and hands those to the cluster."""

import hashlib
import os
import re
import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path

from kreduce.model.given_tables import folder_in
from kreduce_client.cluster.helper import JobStorage
from kreduce_client.cluster.jobs import check_name_is_free, create_owned
from kreduce_client.cluster.session import Session
from kreduce_client.cluster.shipping import Shipment, imported_files, some_of
from kreduce_client.dates import with_day
from kreduce_client.errors import UsageError
from kreduce_client.options import Options, as_list
from kreduce_client.request import Fields, JobRequest, set_field, set_paths, to_spec
from kreduce_operator.k8s.names import API_VERSION, CODE_ANNOTATION, CONTAINER, KIND, Manifest
from kreduce_operator.k8s.templates import merge

MAX_CODE_BYTES = 512 << 10  # the status must fit in the same object


class Submission(ExitStack):
    """A job's objects, ready to be sent. Making one checks all that needs no cluster."""

    def __init__(self, request: JobRequest, options: Options, is_dry: bool = False) -> None:
        super().__init__()
        undated, given = _fields(request, options), request.metadata
        fields = with_day(undated, request.day)
        # The fields that hold a placeholder, as they were given.
        self.undated = {name: value for name, value in undated.items() if value != fields[name]}
        if "path" not in (fields.get("output") or {}):
            raise UsageError("give -o DIR: a folder on the claim, or an s3:// path, for the output")
        self.spec = to_spec(fields)
        if len((self.spec.code or "").encode()) > MAX_CODE_BYTES:
            raise UsageError("the job's source exceeds 512 KiB: move its data to a --file")
        if request.files and not request.has_all_files:
            source = fields["filesFrom"]
            raise UsageError(
                f"a job has one ConfigMap, and this one has {source}: add the files there"
            )
        name = options.get("name") or given.get("name")
        if options.get("replace") and not name:
            raise UsageError("--replace needs the --name of the job to replace")
        name = name or _new_name(given, request.script or self.spec.app or "job")
        namespace = options.get("namespace") or given.get("namespace")
        place = {"namespace": namespace} if namespace else {}
        self.options: Options = {**options, "namespace": namespace or ""}

        has_image, check_syntax = bool(self.spec.image), not options.get("skip_syntax_check")
        imported = imported_files(request, has_image, check_syntax)
        folder = self.enter_context(tempfile.TemporaryDirectory())
        self._shipment = Shipment(request.files, imported, folder)
        self._tables, self.files = request.tables, None
        if is_dry and self._shipment.unnamed:
            package, data = next(iter(self._shipment.unnamed.items()))
            raise UsageError(
                f"{package}/ holds data ({some_of(data)}), and all who may view the namespace read"
                f" a manifest's files: leave out --dry-run or, if nothing in {package}/ is secret,"
                f" add --file {shlex.quote(package)}"
            )
        if is_dry and self._shipment.large:
            largest = [*self._shipment.large.values()][-1][0]
            problem = f"with {largest}, the job's files exceed a ConfigMap's 1 MiB"
            raise UsageError(f"{problem}, so no manifest can hold them: leave out --dry-run")
        if small := self._shipment.small:
            # A job of the same name may just have been deleted, and its ConfigMap be about to go.
            salt = b"" if is_dry else os.urandom(8)
            digest = hashlib.sha256(salt + repr(sorted(small.items())).encode()).hexdigest()[:8]
            fields["filesFrom"] = f"{str(name)[:240].rstrip('-.')}-{digest}"
            self.files = self._shipment.config_map({"name": fields["filesFrom"]} | place)
        metadata = {"name": name} | place
        metadata |= {key: given[key] for key in ("labels", "annotations") if key in given}
        if request.script:
            file = os.path.relpath(request.script).encode(errors="replace").decode()
            metadata["annotations"] = {CODE_ANNOTATION: file}
        self.job: Manifest = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata}
        self.job["spec"] = fields

    def store_large_files(self, api: Session) -> None:
        """Sends those that no ConfigMap holds, and the tables that were given in memory."""
        tables = self._write_tables(JobStorage(api, self.job).scratch) if self._tables else {}
        if self._shipment.large or tables:
            stored = self._shipment.store(JobStorage(api, self.job), tables)
            if stored:
                self.job["spec"]["storedFiles"] = [*self.spec.stored_files, *stored]

    def _write_tables(self, scratch: str) -> dict[str, str]:
        """Makes them the job's inputs. Returns their files here, by their places in storage."""
        from kreduce_client.table_files import write_tables

        here, there = (
            self.enter_context(tempfile.TemporaryDirectory()),
            folder_in(scratch, os.urandom(16).hex()),
        )
        for input, names in write_tables(self._tables, here).items():
            set_paths(self.job["spec"], input, [f"{there}/{name}" for name in names])
        return {f"{there}/{name}": f"{here}/{name}" for name in sorted(os.listdir(here))}

    def send(self) -> Manifest:
        """Returns the job, as the cluster has made it."""
        with Session(self.options) as api:
            replace = bool(self.options.get("replace"))
            if (self._shipment.large or self._tables) and not replace:  # an upload takes time
                check_name_is_free(api, self.job)
            self.store_large_files(api)
            return create_owned(api, self.job, *filter(None, [self.files]), replace=replace)


def _fields(request: JobRequest, options: Options) -> Fields:
    fields: Fields = request.fields | ({"image": image} if (image := options.get("image")) else {})
    if cpu := options.get("cpu"):
        for side in ("requests", "limits"):
            set_field(fields, f"resources.{side}.cpu", str(cpu))
    if gpu := options.get("gpu"):
        set_field(fields, "resources.limits.gpu", gpu)
        limits = fields["resources"]["limits"]
        limits["nvidia.com/gpu"] = limits.pop("gpu")  # a path cannot spell a name with a dot
    # Kubernetes would replace $(NAME) in a value.
    env = [{"name": k, "value": v.replace("$", "$$")} for k, v in request.variables.items()]
    secrets = [{"secretRef": {"name": name}} for name in as_list(options.get("secret") or ())]
    if given := {key: items for key, items in {"env": env, "envFrom": secrets}.items() if items}:
        own = {"spec": {"containers": [{"name": CONTAINER, **given}]}}
        try:
            fields["template"] = merge(fields.get("template") or {}, own)
        except (AttributeError, KeyError, TypeError) as error:
            raise UsageError(f"template is not a pod template: {error!r}") from error
    return fields


def _new_name(metadata: Manifest, job: str) -> str:
    stem = metadata.get("generateName") or Path(job).name.removesuffix(".py")
    words = re.sub("[^a-z0-9]+", "-", stem.lower())[:40].strip("-")
    return f"{words or 'job'}-{os.urandom(3).hex()}"
