"""The stage that merges small pieces, and the requests that a job makes of S3."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreduce.model.merge_grid import SMALL_PIECE, Grid, choose_grid
from kreduce.model.reasons import FilesLostError, Reason
from kreduce.model.spec import MAX_REDUCERS, MAX_TASKS
from kreduce.storage import storage_at
from kreduce.tasks import merge_task
from tests.command import output_lines
from tests.jobs.tasks import fails
from tests.storage.conftest import aws, bucket, proxy, server  # noqa: F401
from tests.tables.jobs import job_on, table_in
from tests.tasks.driver import Job, write_input
from tests.tasks.merging import merging

IN_ORDER = """
def mapper(path, line):
    for key in range(1000):
        yield key, int(line)

def reducer(key, numbers):
    yield key, list(numbers)
"""


def numbered(tmp_path, maps, **fields):
    write_input(tmp_path, [f"{n:03}" for n in range(maps)])
    return Job(tmp_path, IN_ORDER, input={"splitSize": 4}, **fields)


def check_order(lines, maps):
    assert sorted(lines) == sorted(
        f"{key}\t{list(range(maps))}".replace(" ", "") for key in range(1000)
    )


@given(st.integers(1, MAX_TASKS), st.integers(1, MAX_REDUCERS), st.integers(0, 60))
def test_a_grid_fits_a_stage_and_is_only_for_small_pieces(maps, partitions, log_size):
    if grid := choose_grid(maps, partitions, 1 << log_size):
        assert 1 << log_size < maps * partitions * SMALL_PIECE
        assert grid.groups * grid.bands(partitions) <= MAX_TASKS
        assert maps * grid.bands(partitions) + partitions * grid.groups < maps * partitions / 3


@pytest.mark.parametrize("grid", [Grid(1, 5), Grid(3, 2), Grid(9, 1)])
def test_values_keep_their_order(tmp_path, grid):
    with merging(grid):
        job = numbered(tmp_path, 7, reducers=5).run()
    assert len(job.results["merge-1"]) == grid.groups * grid.bands(5)
    check_order(output_lines(job.output), 7)


@pytest.mark.parametrize("room", [0, 50_000])
def test_a_band_that_outgrows_the_local_disk_is_fetched_in_turns(tmp_path, monkeypatch, room):
    fetched, fetch = [], merge_task.fetch_segments

    def noting(segments, *more):
        fetched.append(sum(segment.size for segment in segments))
        return fetch(segments, *more)

    monkeypatch.setattr(merge_task, "MOST_FETCHED", room)
    monkeypatch.setattr(merge_task, "fetch_segments", noting)
    with merging(Grid(1, 5)):
        check_order(output_lines(numbered(tmp_path, 7, reducers=5).run().output), 7)
    turns = [sum(fetched[at : at + 7]) for at in range(0, len(fetched), 7)]
    assert (len(turns) > 1, max(turns, default=0) <= room) == (room > 0, True)


@pytest.mark.parametrize("room", [0, 1 << 20])
def test_a_damaged_file_is_blamed_on_its_map_task(tmp_path, monkeypatch, room):
    monkeypatch.setattr(merge_task, "MOST_FETCHED", room)

    def damage(stage):
        for path in job.scratch.glob("map-1/00002-*") if stage == "map-1" else ():
            path.write_bytes(path.read_bytes()[:50] + b"\xff\xff" + path.read_bytes()[52:])

    job = numbered(tmp_path, 4, reducers=2)
    job.after = damage
    with merging(Grid(2, 2)), pytest.raises(FilesLostError) as raised:
        job.run()
    assert (raised.value.stage, raised.value.indexes) == ("map-1", [2])


@pytest.mark.parametrize("grid", [Grid(1, 5), Grid(2, 2)])
def test_tables_with_different_columns_keep_their_rows_and_order(tmp_path, grid):
    code = """
    def own_column(t):
        return t.append_column(f"c{t['n'][0].as_py() // 100 % 2}", t["n"])
    outputs = [Output(TableStep(own_column, source=Input("a"), by=["k"], total_order=True))]
    """
    rows = [range(start, start + 100) for start in range(0, 400, 100)]
    files = {f"a/{r.start:03}.parquet": {"k": [n % 9 for n in r], "n": list(r)} for r in rows}
    with merging(grid):
        found = table_in(
            job_on(tmp_path, code, files, {"splitSize": 2000}, reducers=5).run().output
        )
    assert found["n"].to_pylist() == sorted(range(400), key=lambda n: n % 9)
    assert found["c0"].null_count == found["c1"].null_count == 200


def requests_of_a_shuffle(side, tmp_path, bucket, proxy):  # noqa: F811
    """With that many map tasks, and as many reducers."""
    storage, out = storage_at(bucket), f"{bucket}/out"
    storage.write(f"{bucket}/in", b"".join(b"%03d\n" % n for n in range(side)))
    input = {"paths": [f"{bucket}/in"], "splitSize": 4}
    job = Job(tmp_path, IN_ORDER, input=input, output={"path": out}, reducers=side)
    job.settings.scratch_root = f"{bucket}/scratch"
    proxy.requests.clear()

    job.run()

    assert (len(job.results["map-1"]), len(job.results["reduce-1"])) == (side, side)
    count = len(proxy.requests)
    parts = (storage.read(entry.path).decode() for entry in storage.walk(out))
    check_order("".join(parts).splitlines(), side)
    return count


@pytest.mark.timeout(900)
def test_requests_do_not_grow_with_maps_times_reducers(tmp_path, bucket, proxy):  # noqa: F811
    counts = [requests_of_a_shuffle(n, tmp_path, f"{bucket}/{n}", proxy) for n in (100, 400)]
    print(counts)
    assert counts[0] <= 5000
    assert counts[1] <= 10 * counts[0]


def small_files(tmp_path, bucket, count):  # noqa: F811
    storage = storage_at(bucket)
    for n in range(count):
        storage.write(f"{bucket}/in/{n:04}", b"%d\n" % n)
    code = "def mapper(path, line):\n    yield line, None"
    return Job(tmp_path, code, input={"paths": [f"{bucket}/in"]})


def test_2000_small_files_make_at_most_2400_requests(tmp_path, bucket, proxy):  # noqa: F811
    job = small_files(tmp_path, bucket, 2000)
    job.settings.scratch_root = f"{bucket}/scratch"
    proxy.requests.clear()
    assert output_lines(job.run().output) == list(map(str, range(2000)))
    assert len(proxy.requests) <= 2400


@pytest.mark.parametrize("content", [b"8\n", b"longer\n", b"", None])
def test_a_small_file_that_changes_after_the_plan_is_noticed(tmp_path, bucket, content):  # noqa: F811
    job, storage, path = small_files(tmp_path, bucket, 9), storage_at(bucket), f"{bucket}/in/0005"
    job.after = lambda _: storage.remove(path) if content is None else storage.write(path, content)
    with fails(Reason.INPUT_CHANGED, "in/0005"):
        job.run()
