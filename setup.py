"""Builds the compiled core. Everything else about the package is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

CORE = "worker/kreduce/core"

setup(
    ext_modules=[
        Extension(
            "kreduce.core.native",
            [f"{CORE}/native.pyx"],
            depends=sorted(glob(f"{CORE}/*.pxi") + glob(f"{CORE}/*.h")),
            include_dirs=[CORE],
            # Buffers of bytes are read as structs.
            extra_compile_args=["-O3", "-fno-strict-aliasing"],
        )
    ]
)
