"""Delta and Iceberg tables give the rows of one version, as their own libraries do."""

import json
import shutil
import struct
import zlib
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import DataScan
from pyiceberg.types import LongType
from pyroaring import BitMap64

from kreduce.model import extras
from kreduce.model.reasons import Reason
from kreduce.storage.delta_log import storage_options
from tests.cache import runs
from tests.jobs.tasks import fails
from tests.sources.jobs import PAIRS, job_on, pairs, pairs_in, table

DAYS = date(2025, 1, 1), date(2025, 1, 2)


def rows(*ids, day=DAYS[0]):
    return pa.table({"day": [day] * len(ids), "id": list(ids)})


def ids(found):
    return sorted(found["id"].to_pylist())


def add_to_log(folder, *actions):
    version = len(list((folder / "_delta_log").glob("*.json")))
    lines = "".join(f"{json.dumps(action)}\n" for action in actions)
    (folder / "_delta_log" / f"{version:020}.json").write_text(lines)


def logged(folder, kind):
    lines = (folder / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def protocol(*features):
    lists = dict.fromkeys(("readerFeatures", "writerFeatures"), features)
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **lists}}


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_delta_table_gives_the_rows_of_one_version(tmp_path, request, where):
    path = f"{tmp_path if where == 'disk' else request.getfixturevalue('bucket')}/t"
    options = {"storage_options": storage_options(path)}
    write_deltalake(path, rows(1, 2), partition_by=["day"], **options)
    more = rows(3, day=DAYS[1]).append_column("new", [["x"]])
    write_deltalake(path, more, mode="append", schema_mode="merge", **options)
    DeltaTable(path, **options).delete("id = 1")
    assert table(tmp_path, path).sort_by("id").to_pylist() == [
        {"day": DAYS[0], "id": 2, "new": None},
        {"day": DAYS[1], "id": 3, "new": "x"},
    ]
    assert table(tmp_path, f"{path}/", version=0) == rows(1, 2)
    assert [row for _, row in pairs(tmp_path, path, version=0)] == [
        {"day": "2025-01-01", "id": id} for id in (1, 2)
    ]
    with fails(Reason.BAD_INPUT, "/t:", "version"):
        table(tmp_path, path, version=9)


def test_a_table_s_path_is_never_taken_for_another(tmp_path):
    write_deltalake(tmp_path / "t", rows(1))
    write_deltalake(tmp_path / "a b", rows(2))
    (tmp_path / "t").rename(tmp_path / "50% #ü")
    assert ids(table(tmp_path, "50% #ü")) == [1]
    (tmp_path / "50% #ü").rename(tmp_path / "a%20b")
    with fails(Reason.BAD_INPUT, "%20", "rename it"):
        table(tmp_path, "a%20b")


def test_the_plan_fixes_the_version(tmp_path):
    write_deltalake(tmp_path / "t", rows(1))
    job = job_on(tmp_path, PAIRS, "t")
    job.after = lambda stage: write_deltalake(tmp_path / "t", rows(2), mode="overwrite")
    assert [row["id"] for _, row in pairs_in(job.run().output)] == [1]


def test_two_inputs_see_one_version_of_a_table(tmp_path):
    write_deltalake(tmp_path / "t", rows(1))
    code = f"""
def later():
    import deltalake
    table = deltalake.DeltaTable({str(tmp_path / "t")!r})
    deltalake.write_deltalake(table, table.to_pyarrow_dataset().to_table(), mode="append")
    return ["./t"]
outputs = [Output(Step(source=[Input(paths="t"), Input(paths=later)]), format="jsonl")]
"""
    assert len(pairs_in(job_on(tmp_path, code).run().output)) == 2


def test_where_rules_files_out_by_the_log_and_loses_no_row(tmp_path):
    late = datetime(2025, 1, 1, 0, 0, 0, 999, UTC)
    first = rows(1, None, 5).append_column("at", [[late] * 3])
    write_deltalake(tmp_path / "t", first, partition_by=["day"])
    second = rows(8, 9, day=DAYS[1]).append_column("at", [[late.replace(year=2026)] * 2])
    write_deltalake(tmp_path / "t", second, mode="append")
    shutil.rmtree(tmp_path / "t/day=2025-01-02")

    def found(where):
        input = f"columns=['id'], where={where}"
        return table(tmp_path, "t", input=input)["id"].to_pylist()

    assert found("pc.field('id') < 8") == [1, 5]
    assert found("pc.field('day') == pa.scalar(20089, pa.date32())") == [1, None, 5]
    assert found(
        "pc.field('id').is_null() & (pc.field('day') < pa.scalar(20090, pa.date32()))"
    ) == [None]
    moment = f"pa.scalar({int(late.timestamp()) * 10**6 + 999}, pa.timestamp('us', 'UTC'))"
    assert found(f"pc.field('at') == {moment}") == [1, None, 5]
    assert found("pc.field('id') > 99") == []
    with fails(Reason.BAD_INPUT, "day=2025-01-02", "is missing"):
        found("pc.field('id') >= 8")


def test_deleted_rows_are_gone_however_the_file_is_cut(tmp_path):
    write_deltalake(folder := tmp_path / "t", rows(*range(1000)))
    added, gone = logged(folder, "add"), [0, 99, 100, 555]
    pq.write_table(rows(*range(1000)), folder / added["path"], row_group_size=100)
    bitmap = struct.pack("<I", 1681511377) + BitMap64(gone).serialize()
    sizes = struct.pack(">I", len(bitmap)), struct.pack(">I", zlib.crc32(bitmap))
    (folder / "dv.bin").write_bytes(b"\1" + bitmap.join(sizes))
    vector = {"storageType": "p", "pathOrInlineDv": (folder / "dv.bin").as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(gone)}
    removed = {"remove": {"path": added["path"], "dataChange": True}}
    add_to_log(
        folder, protocol("deletionVectors"), removed, {"add": added | {"deletionVector": vector}}
    )
    expected = [id for id in range(1000) if id not in gone]
    assert table(tmp_path, "t", splitSize=2000)["id"].to_pylist() == expected
    assert ids(table(tmp_path, "t", input="where=pc.field('id') >= 555")) == [*range(556, 1000)]


def test_mapped_columns_are_found_under_their_stored_names(tmp_path):
    stored = pa.table({"a": [1, 2], "b": [{"x": 3}, None], "dropped": [7, 8]})
    write_deltalake(folder := tmp_path / "t", stored)

    def field(name, stored, id, type="long"):
        notes = {"delta.columnMapping.physicalName": stored, "delta.columnMapping.id": id}
        return {"name": name, "type": type, "nullable": True, "metadata": notes}

    inner = {"type": "struct", "fields": [field("y", "x", 3), field("x", "new", 4)]}
    fields = [field("b", "a", 1), field("a", "b", 2, inner), field("dropped", "again", 5)]
    changes = {"schemaString": json.dumps({"type": "struct", "fields": fields})}
    changes["configuration"] = {"delta.columnMapping.mode": "name"}
    add_to_log(
        folder, protocol("columnMapping"), {"metaData": logged(folder, "metaData") | changes}
    )
    assert table(tmp_path, "t").to_pylist() == [
        {"b": 1, "a": {"y": 3, "x": None}, "dropped": None},
        {"b": 2, "a": None, "dropped": None},
    ]
    assert table(tmp_path, "t", input="where=pc.field('dropped').is_null()").num_rows == 2


def test_a_table_with_no_rows_has_its_columns(tmp_path):
    DeltaTable.create(tmp_path / "t", rows(1).schema)
    assert table(tmp_path, "t") == rows(1)[:0]


def test_what_cannot_be_followed_is_refused_by_name(tmp_path, monkeypatch):
    write_deltalake(tmp_path / "t", rows(1))
    with fails(Reason.INVALID_JOB, "has rows", "read as lines"):
        pairs(tmp_path, "t", format="lines")
    with fails(Reason.INVALID_JOB, "input.version"):
        pairs(tmp_path, __file__, version=0)
    add_to_log(tmp_path / "t", protocol("timeMachine"))
    with fails(Reason.BAD_INPUT, "timeMachine"):
        table(tmp_path, "t")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with fails(Reason.INVALID_JOB, "pip install deltalake"):
        table(tmp_path, "t")


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    properties = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}/lake"}
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"own": properties}})
    (catalog := load_catalog("own")).create_namespace("shop")
    yield catalog
    catalog.close()


@pytest.mark.parametrize("kind", ["Delta", "Iceberg"])
def test_a_cached_job_maps_only_the_files_that_a_later_version_added(tmp_path, catalog, kind):
    iceberg = catalog.create_table("shop.t", rows(1).schema)

    def append_and_run(*ids):
        for id in ids:
            if kind == "Delta":
                write_deltalake(tmp_path / "t", rows(id), mode="append")
            else:
                iceberg.append(rows(id))
        path = "t" if kind == "Delta" else iceberg.metadata_location.removeprefix("file://")
        return runs.checked(tmp_path, PAIRS, input={"paths": [path]}).ran

    assert len(append_and_run(1, 2, 3)) == 3
    assert append_and_run(4) == [("map-1", 3)]


def test_an_iceberg_table_follows_its_columns_by_their_ids(tmp_path, catalog):
    first = rows(1, 2).append_column("old", [[{"x": 1}, None]]).append_column("n", [[5, 6]])
    iceberg = catalog.create_table("shop.t", first.schema)
    with iceberg.update_spec() as spec:
        spec.add_identity("day")
    iceberg.append(first)
    before = iceberg.current_snapshot().snapshot_id
    with iceberg.update_schema() as schema:
        schema.rename_column("old.x", "y").delete_column("n")
    with iceberg.update_schema() as schema:
        schema.rename_column("old", "new").add_column("n", LongType())
    iceberg.append(rows(3, day=DAYS[1]).append_column("n", [[7]]))
    iceberg.delete("id = 2")
    expected = [
        {"day": DAYS[0], "id": 1, "new": {"y": 1}, "n": None},
        {"day": DAYS[1], "id": 3, "new": None, "n": 7},
    ]
    assert iceberg.scan().to_arrow().sort_by("id").to_pylist() == expected
    name, metadata = "iceberg://own/shop.t", iceberg.metadata_location.removeprefix("file://")
    for path in name, metadata:
        assert table(tmp_path, path).sort_by("id").to_pylist() == expected
    assert table(tmp_path, name, version=before) == first
    assert ids(table(tmp_path, name, input="where=pc.field('n').is_null()")) == [1]
    with fails(Reason.BAD_INPUT, "is an Iceberg table", "metadata.json"):
        table(tmp_path, "lake/shop/t")
    with fails(Reason.INPUT_NOT_FOUND, "no table shop.u"):
        table(tmp_path, "iceberg://own/shop.u")
    for number in 1, 2:  # the hint lags behind
        source = (
            metadata if number == 2 else min((tmp_path / "lake/shop/t/metadata").glob("*.json"))
        )
        shutil.copy(source, tmp_path / f"lake/shop/t/metadata/v{number}.metadata.json")
    (tmp_path / "lake/shop/t/metadata/version-hint.text").write_text("1\n")
    assert ids(table(tmp_path, "lake/shop/t")) == [1, 3]
    shutil.rmtree(tmp_path / "lake/shop/t/data/day=2025-01-02")
    assert ids(table(tmp_path, name, input="where=pc.field('id') < 3")) == [1]


def test_an_iceberg_default_holds_only_for_the_files_that_lack_its_column(tmp_path, catalog):
    (iceberg := catalog.create_table("shop.t", rows(1).schema)).append(rows(1))
    with iceberg.update_schema() as schema:
        schema.add_column("n", LongType(), default_value=0)
    iceberg.append(rows(2).append_column("n", [[5]]))
    for n, id in (0, 1), (5, 2):
        assert ids(
            table(tmp_path, "iceberg://own/shop.t", input=f"where=pc.field('n') == {n}")
        ) == [id]


def test_rows_that_iceberg_deleted_by_position_are_gone(tmp_path, catalog, monkeypatch):
    """pyiceberg writes no such deletes, so one is added to the files that it lists."""
    catalog.create_table("shop.t", rows(1).schema).append(rows(1, 2, 3))
    plan_files, path = DataScan.plan_files, str(tmp_path / "deletes.parquet")

    def with_deletes(scan):
        [task] = plan_files(scan)
        pq.write_table(pa.table({"file_path": [task.file.file_path], "pos": [1]}), path)
        kind = {"content": DataFileContent.POSITION_DELETES, "file_format": FileFormat.PARQUET}
        task.delete_files = {DataFile.from_args(file_path=path, **kind)}
        return [task]

    monkeypatch.setattr(DataScan, "plan_files", with_deletes)
    assert ids(table(tmp_path, "iceberg://own/shop.t")) == [1, 3]
