"""Reads a manifest: one MapReduceJob, perhaps beside the ConfigMap of its files."""

import base64

import yaml

from kreduce_client.errors import UsageError
from kreduce_client.request import JobRequest
from kreduce_operator.k8s.names import KIND, Manifest


def read_manifest(path: str) -> JobRequest:
    try:
        with open(path, "rb") as file:
            documents = [each for each in yaml.safe_load_all(file) if isinstance(each, dict)]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not YAML: {error}") from error
    jobs = [each for each in documents if each.get("kind") == KIND]
    if len(jobs) != 1:
        raise UsageError(f"{path} holds {len(jobs)} documents of kind MapReduceJob, not one")
    if not isinstance(spec := jobs[0].get("spec"), dict):
        raise UsageError(f"the MapReduceJob in {path} has no spec")
    if not isinstance(metadata := jobs[0].get("metadata") or {}, dict):
        raise UsageError(f"the metadata in {path} has no fields")
    files = _files_of(documents, name) if (name := spec.get("filesFrom")) else {}
    return JobRequest(spec, files=files or {}, metadata=metadata, has_all_files=files is not None)


def _files_of(documents: list[Manifest], name: str) -> dict[str, bytes] | None:
    """The files of the ConfigMap of that name, if it is among the documents."""
    for each in documents:
        if each.get("kind") == "ConfigMap" and each.get("metadata", {}).get("name") == name:
            files = {key: str(text).encode() for key, text in each.get("data", {}).items()}
            files |= {key: base64.b64decode(t) for key, t in each.get("binaryData", {}).items()}
            if bad := [key for key in files if "/" in key or key.startswith("..") or key == "."]:
                raise UsageError(f"the ConfigMap {name} cannot have a file called {bad[0]}")
            return files
    return None
