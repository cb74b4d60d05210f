"""Gives DuckDB in job code the task process's share of memory, and a place of its own to spill.

The two go together. DuckDB 1 spills to files of fixed names in `.tmp`, so two databases in one
working folder overwrite each other's rows, without an error. That is why the limit is not simply
in the environment, where every Streaming command would get it.
"""

import functools
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from kreduce.worker import limits


class DuckDBShare:
    """An import hook, since most jobs never load DuckDB."""

    def __init__(self, memory: int, workspace: str) -> None:
        self._memory = memory
        self._workspace = os.path.abspath(workspace)
        self._is_searching = False

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "duckdb" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            load = functools.partial(self._load, spec.loader.exec_module)
            spec.loader.exec_module = load  # type: ignore[method-assign]
        return spec

    def _load(self, execute: Any, module: ModuleType) -> None:
        limits.share_through_slurm("SLURM_MEM_PER_NODE", max(1, self._memory // 10**6))
        execute(module)
        connect = module.connect

        @functools.wraps(connect)
        def connect_apart(*arguments: Any, **options: Any) -> Any:
            return self._spilling_apart(connect(*arguments, **options))

        vars(module)["connect"] = connect_apart
        self._spilling_apart(connect(":default:"))

    def _spilling_apart(self, connection: Any) -> Any:
        """A database in a file, or one that was given a folder, spills elsewhere already."""
        is_shared = (
            "select current_setting('temp_directory') = '.tmp'"
            " and current_setting('enable_external_access')"
            " and not current_setting('lock_configuration')"
        )
        if connection.execute(is_shared).fetchall()[0][0]:
            folder = f"{self._workspace}/duckdb-{os.urandom(6).hex()}".replace("'", "''")
            connection.execute(f"set temp_directory = '{folder}'")
        return connection
