"""Digests of what all stages of a job depend on, apart from its own code."""

import os
import platform
import site
import sys
import time
from collections.abc import Iterator, Mapping
from hashlib import sha256
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from kreduce.cache.notes import digest
from kreduce.model import PACKAGE_FOLDER
from kreduce.model.settings import JobSettings
from kreduce.program.packages import installed_versions, records_in


def surroundings(settings: JobSettings, variables: Mapping[str, str]) -> dict[str, bytes]:
    """The digests, each by a name that fits before the word "changed"."""
    spec, flags = settings.spec, (sys.flags.optimize, sys.flags.utf8_mode)
    # The C library and the interpreter read these by themselves, where nothing is observed.
    locale = sorted(each for each in variables.items() if each[0].startswith(("LANG", "LC_")))
    facts = {
        "Python": digest(sys.version, sys.platform, platform.machine(), flags),
        # Its files, and not its number: a build from git may mend a result, and keep that.
        "kreduce": digest(*(sha256(Path(path).read_bytes()).digest() for path in _own_files())),
        "the time zone": digest(time.tzname, time.timezone, variables.get("TZ")),
        "the locale": digest(locale),
        "the job's options": digest(spec.args, spec.app),
    }
    for name in ("PYTHONPATH", "PYTHONHASHSEED", "PYTHONWARNINGS", "LD_LIBRARY_PATH"):
        facts[f"the variable {name}"] = digest(variables.get(name))
    facts |= {f"the param {name}": digest(value) for name, value in spec.params.items()}
    builds = dict(_builds(sys.path))
    for name, version in installed_versions().items():
        facts[f"the package {name}"] = digest(version, builds.get(name))
    return facts


def image_digest(variables: Mapping[str, str]) -> bytes:
    """A digest of Python and its packages as this process found them, before any job was loaded."""
    folders = [*filter(None, variables.get("PYTHONPATH", "").split(":")), *site.getsitepackages()]
    packages = installed_versions(folders), dict(_builds(folders))
    return digest(sys.version, platform.machine(), *(sorted(each.items()) for each in packages))


def _own_files() -> list[str]:
    suffixes = (".py", *EXTENSION_SUFFIXES)
    return sorted(
        f"{folder}/{name}"
        for folder, _, names in os.walk(PACKAGE_FOLDER)
        for name in names
        if name.endswith(suffixes)
    )


def _builds(folders: list[str]) -> Iterator[tuple[str, bytes]]:
    """A digest of each package's files, since a package can be built anew and keep its version."""
    for folder in reversed(folders):
        for name, record in records_in(folder).items():
            # A script names the interpreter, and the metadata says where the package came from.
            files = (line for line in record.splitlines() if b"sha256=" in line)
            kept = sorted(
                line for line in files if line[:2] != b".." and b".dist-info/" not in line
            )
            yield name, sha256(b"".join(kept)).digest()
