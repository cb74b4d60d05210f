"""Avro, ORC and Arrow files."""

import io
import struct
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

from kreduce.formats import format_named
from kreduce.formats.source import Piece, Source, refuse
from kreduce.model.reasons import Reason
from kreduce.model.spec import InputSpec
from tests.formats.files import arrow_file, as_rows, job_on, with_skipping, write_files
from tests.formats.test_every_format import ROWS, SAMPLES
from tests.jobs.tasks import Job, fails
from tests.tasks import driver

TABLE = pa.Table.from_pylist(ROWS)
FILES = {
    **{name: SAMPLES[name][1] for name in ("avro", "orc", "arrow")},
    "feather": arrow_file(
        TABLE, pa.ipc.new_file, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ),
}
COPY = "from kreduce import *\noutputs = [Output(TableStep(source=Input({})))]"


def record(name="row", **fields):
    listed = [{"name": field, "type": schema} for field, schema in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def avro_file(schema, rows, codec="null", **options):
    fastavro.writer(file := io.BytesIO(), schema, rows, codec, **options)
    return file.getvalue()


def orc_file(**columns):
    orc.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def copied(folder, files, arguments=""):
    write_files(folder / "in", files)
    return pq.read_table(driver.Job(folder, COPY.format(arguments)).run().output)


def source_of(file, size):
    return Source(Piece("a", size, "", 0, size), file, InputSpec(), refuse, None)


@pytest.mark.parametrize("name", ["a.{}", "000000_0"])
@pytest.mark.parametrize("kind", FILES)
def test_a_file_is_known_by_its_extension_or_its_first_bytes_and_cut(tmp_path, kind, name):
    job = job_on(tmp_path, FILES[kind], name.format(kind), format="rows", splitSize=1500)
    assert job.values() == ROWS
    with_rows = sum(any(job.read(split)) for split in job.splits())
    assert with_rows > 1 or (name == "000000_0" and kind in ("arrow", "feather"))


@pytest.mark.parametrize("kind", FILES)
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind):
    content = FILES[kind]
    format = format_named(kind.replace("feather", "arrow"))
    for size in [*range(1, len(content), 101), *range(len(content) - 20, len(content))]:
        # Avro has no end mark, so what ends with a block is a whole file.
        if kind != "avro" or content[size - 16 : size] != content[-16:]:
            with fails(Reason.BAD_INPUT, "not a whole"):
                list(format.read_rows(source_of(io.BytesIO(content[:size]), size)))
    with fails(Reason.BAD_INPUT, "is empty"):
        job_on(tmp_path, b"", f"a.{kind}", format="rows")


@pytest.mark.parametrize("name", ["avro", "orc", "arrow", "warc", "webdataset"])
def test_storage_that_fails_is_not_taken_for_damage(name):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() + size > len(content) // 2:
                raise TimeoutError("away")
            return super().read(size)

    content = SAMPLES[name][1]
    with pytest.raises(TimeoutError):
        list(format_named(name).read(source_of(Failing(content), len(content))))


def test_files_of_all_kinds_make_one_table_with_their_folders(tmp_path):
    files = {f"kind={kind}/a.{kind}": content for kind, content in FILES.items()}
    files |= {"kind=none/000000_0": b"", "kind=none/a.avro": avro_file(record(id="long"), [])}
    table = copied(tmp_path, files, "columns=['kind']")
    assert sorted(table["kind"].to_pylist()) == sorted([*FILES] * len(ROWS))


@pytest.mark.parametrize("kind", FILES)
def test_a_batch_is_a_few_mib_however_the_file_was_written(tmp_path, kind):
    table = pa.table({"text": [f"{n:100000}" for n in range(200)]})
    if kind == "avro":
        content = avro_file(record(text="string"), table.to_pylist(), sync_interval=1 << 30)
    elif kind == "orc":
        content = orc_file(text=table["text"])
    else:
        new_writer = pa.ipc.new_stream if kind == "arrow" else pa.ipc.new_file
        with new_writer(file := io.BytesIO(), table.schema) as writer:
            writer.write_table(table)
        content = file.getvalue()
    batches = job_on(tmp_path, content, f"a.{kind}", format="batches").values()
    assert pa.Table.from_batches(batches) == table
    assert max(batch.nbytes for batch in batches) < 6 << 20


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard", "lz4"])
def test_avro_is_read_with_any_codec_and_a_schema_that_is_no_record(tmp_path, codec):
    job = job_on(tmp_path, avro_file("long", range(3), codec), "a.avro", format="avro")
    assert job.values() == [{"value": n} for n in range(3)]


def test_avro_values_are_the_same_as_rows_and_in_a_table(tmp_path):
    moment, id = datetime(2025, 1, 31, 1, 2, 3, 4000, UTC), uuid.UUID(int=7)
    point = record("geo.point", x="float")
    duration = logical("fixed", "duration", name="d", size=12)
    uuids = {"type": "array", "items": logical("fixed", "uuid", name="u", size=16)}
    span = {"months": 1, "days": 2, "milliseconds": 3}
    # By column: its Avro type, the value written, and the value read if that differs.
    columns = {
        "day": (logical("int", "date"), moment.date()),
        "clock": (logical("long", "time-micros"), time(1, 2, 3, 4)),
        "at": (["null", logical("long", "timestamp-millis")], moment),
        "local": (logical("long", "local-timestamp-nanos"), 10**9, datetime(1970, 1, 1, 0, 0, 1)),
        "price": (logical("bytes", "decimal", precision=5, scale=2), Decimal("-1.50")),
        "span": (duration, struct.pack("<3I", 1, 2, 3), span),
        "ids": (uuids, [id.bytes], [id]),
        "suit": ({"type": "enum", "name": "suit", "symbols": ["A", "B"]}, "B"),
        "places": ({"type": "map", "values": point}, {"a": {"x": 0.5}}, [("a", {"x": 0.5})]),
        "either": (["null", "string", "geo.point"], "a", {"member0": "a", "member1": None}),
        "number": (["int", "long"], 1),
        "never": (["null", "double"], None),
    }
    schema = record(**{name: each[0] for name, each in columns.items()})
    content = avro_file(schema, [{name: each[1] for name, each in columns.items()}])
    expected = [{name: each[-1] for name, each in columns.items()}]
    assert job_on(tmp_path, content, "a.avro", format="rows").values() == expected
    table = copied(tmp_path, {"a.avro": content})
    assert table.to_pylist() == expected
    assert [table[name].type for name in ("number", "never")] == [pa.int64(), pa.float64()]


def test_an_avro_date_that_python_lacks_is_one_bad_record(tmp_path):
    content = avro_file(record(day=logical("int", "date")), [{"day": n} for n in (0, 10**7, 1)])
    rows, bad = with_skipping(job_on(tmp_path, content, "a.avro", format="rows"))
    assert rows == [{"day": date(1970, 1, 1)}, {"day": date(1970, 1, 2)}]
    assert bad == [("a.avro, row 2", "")]


def test_an_avro_type_that_holds_itself_is_read_only_as_rows(tmp_path):
    rows = [{"next": {"next": None}}]
    content = avro_file(record(next=["null", "row"]), rows)
    assert job_on(tmp_path, content, "a.avro", format="rows").values() == rows
    with fails(Reason.BAD_INPUT, "holds itself", "plain Step"):
        copied(tmp_path, {"a.avro": content})


def test_a_changed_byte_in_an_avro_block_of_snappy_is_found(tmp_path):
    content = avro_file("string", ["some words"], "snappy").replace(b"words", b"wards")
    with fails(Reason.BAD_INPUT, "checksum"):
        job_on(tmp_path, content, "a.avro", format="avro").values()


def test_old_dates_are_those_that_their_writer_meant(tmp_path):
    stored, meant = date(1000, 1, 6), date(1000, 1, 1)
    notes = {"org.apache.spark.version": "2.4.8"}
    plain = orc_file(day=[stored])
    files = {
        "a.avro": avro_file(record(day=logical("int", "date")), [{"day": stored}], metadata=notes),
        "b.orc": plain.replace(b"\x48\x01\x62", b"\x48\x00\x62"),  # its writer's number, as Java's
        "c.orc": plain,
    }
    assert copied(tmp_path, files)["day"].to_pylist() == [meant, meant, stored]


def test_an_orc_time_that_pyarrow_cannot_read_is_refused_unless_it_is_left_out(tmp_path):
    files = {"a.orc": orc_file(**{"until": [datetime(9999, 12, 31)], "a.b": [1]})}
    with fails(Reason.BAD_INPUT, "2262", "`columns`"):
        copied(tmp_path, files)
    assert copied(tmp_path, files, "columns=['a.b']").to_pylist() == [{"a.b": 1}]


def test_a_transactional_hive_table_is_refused(tmp_path):
    write_files(tmp_path, {"t/delta_0000002_0000002_0000/bucket_00000": FILES["orc"]})
    with fails(Reason.BAD_INPUT, "transactional Hive table"):
        Job(tmp_path, "t", format="rows").values()


@pytest.mark.parametrize(
    "damage", [(b"word", b"w\xffrd"), (b"\x07\0\0\0\x0b", b"\x07\0\0\x70\x0b")]
)
def test_an_arrow_batch_with_a_wrong_byte_or_offset_is_refused(tmp_path, damage):
    content = arrow_file(pa.table({"text": ["several", "word"]}), pa.ipc.new_stream)
    with fails(Reason.BAD_INPUT, "not a whole Arrow file"):
        job_on(tmp_path, content.replace(*damage), "a.arrow", format="batches").values()


@pytest.mark.parametrize("new_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_keeps_ordered_categories(tmp_path, new_writer):
    sizes = pa.DictionaryArray.from_arrays([1, 0] * 50, ["small", "large"], ordered=True)
    content = arrow_file(table := pa.table({"size": sizes}), new_writer)
    job = job_on(tmp_path, content, "a.arrow", format="batches", splitSize=200)
    assert as_rows(job.values()) == table.to_pylist()
    column = copied(tmp_path, {"a.arrow": content})["size"].combine_chunks()
    assert (column.type.ordered, column.dictionary.to_pylist()) == (True, ["small", "large"])
