"""Builds the compiled parts. Everything else about the package is in pyproject.toml."""

import sys
from glob import glob

from setuptools import Extension, setup

CORE = "worker/kreduce/core"

core = Extension(
    "kreduce.core.native",
    [f"{CORE}/native.pyx"],
    depends=sorted(glob(f"{CORE}/*.pxi") + glob(f"{CORE}/*.h")),
    include_dirs=[CORE],
    # Buffers of bytes are read as structs.
    extra_compile_args=["-O3", "-fno-strict-aliasing"],
)
# It is no Python module, but built like one. Where it is missing, the cache reuses nothing.
observer = Extension(
    "kreduce.observer.preload",
    ["worker/kreduce/observer/preload.c"],
    libraries=["dl"],
    extra_compile_args=["-fvisibility=hidden"],
    optional=True,
)

setup(ext_modules=[core, observer] if sys.platform == "linux" else [core])
