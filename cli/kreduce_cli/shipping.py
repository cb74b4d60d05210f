"""A job's files on their way to the cluster: which go, and the ConfigMap that holds them."""

import ast
import base64
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from kreduce_cli.errors import UsageError, say
from kreduce_cli.job_request import JobRequest
from kreduce_operator.kube.names import Manifest

MAX_BYTES = 1 << 20  # Kubernetes' limit for a ConfigMap
_ELSEWHERE = "copy large files to the claim with `kreduce cp` and open them under /data"


def collect_files(request: JobRequest) -> dict[str, bytes]:
    """The files that were named, and the modules beside the job that it or they import."""
    files = {name: _read(given) for name, given in request.files.items()}
    if request.script and not request.fields.get("filesFrom"):
        sources = [request.fields.get("code", "").encode()]
        sources += [content for name, content in files.items() if name.endswith(".py")]
        _add_neighbours(Path(request.script), sources, files)
    for name in files:
        if not re.fullmatch(r"(?!\.\.|\.$)[-._a-zA-Z0-9]{1,253}", name):
            raise UsageError(
                f"a ConfigMap cannot hold a file called {name!r}: use letters, digits, -, _ and ."
            )
    if sum(map(len, files.values())) > MAX_BYTES:
        largest = max(files, key=lambda name: len(files[name]))
        raise UsageError(
            f"the job's files, of which {largest} is the largest, exceed a ConfigMap's 1 MiB:"
            f" {_ELSEWHERE}"
        )
    return files


def config_map(metadata: Manifest, files: dict[str, bytes]) -> Manifest:
    made: Manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    made["immutable"] = True
    for name, content in sorted(files.items()):
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text = "\0"
        # As JSON, control characters would take six bytes each, and the request has a limit too.
        if re.search(r"[\x00-\x08\x0b\x0e-\x1f]", text):
            made.setdefault("binaryData", {})[name] = base64.b64encode(content).decode()
        else:
            made.setdefault("data", {})[name] = text
    return made


def _read(given: bytes | str) -> bytes:
    if isinstance(given, bytes):
        return given
    try:
        with open(given, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {given}: {error.strerror}") from error


def _add_neighbours(script: Path, sources: list[bytes], files: dict[str, bytes]) -> None:
    seen = {"kreduce", script.stem}
    while sources:
        for name in sorted(set(_imports(sources.pop())) - seen):
            seen.add(name)
            module, package = script.with_name(f"{name}.py"), script.with_name(name)
            if module.name in files:
                continue
            if module.is_file():
                say(f"shipping {os.path.relpath(module)} too, since the job imports it")
                files[module.name] = _read(str(module))
                sources.append(files[module.name])
            elif name not in sys.stdlib_module_names and any(package.glob("*.py")):
                say(
                    f"warning: the job imports the package {os.path.relpath(package)}/, and only"
                    " single files can be shipped: it must be in the --image, or in requirements"
                )


def _imports(source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the workers' Python may be newer, and is the one to judge
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
