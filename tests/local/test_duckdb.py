"""DuckDB in job code."""

import pytest

from tests.command import kreduce, write_job

SETTINGS = """
    import duckdb
    from duckdb import connect

    def mapper(path, line):
        given = connect(config={"memory_limit": "64MiB", "temp_directory": "mine"})
        locked = connect(config={"enable_external_access": False, "lock_configuration": True})
        for each in (duckdb, connect(), connect(), given, locked):
            query = "select current_setting('memory_limit'), current_setting('temp_directory')"
            yield each.sql(query).fetchall()[0]
"""


@pytest.mark.parametrize(
    ("variables", "limit"),
    [
        ([], "359.3 MiB"),  # DuckDB takes 80%, here of 500 MiB less the supervisor's 50
        (["--env=SLURM_MEM_PER_NODE=100"], "76.2 MiB"),
        (["--env=SLURM_MEM_PER_NODE=64000", "--env=SLURM_JOB_ID=1"], "359.3 MiB"),
    ],
)
def test_each_database_gets_the_tasks_memory_and_spills_apart(home, variables, limit):
    (home / "one").write_text("a\n")
    done = kreduce("run", write_job(home, SETTINGS), "one", "--memory=500Mi", *variables)
    limits, folders = zip(*(line.split("\t") for line in done.stdout.splitlines()), strict=True)
    assert limits == (limit, limit, limit, "64.0 MiB", limit)
    assert len(set(folders[:3])) == 3
    assert all(folder.startswith(str(home.parent / "tmp")) for folder in folders[:3])
    assert folders[3] == "mine"
