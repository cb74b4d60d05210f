"""A zip or tar file is a folder of its members."""

import gzip
import io
import random
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.inputs.archives import members, zip
from kreduce.model.reasons import Reason
from kreduce.storage import storage_at
from tests.cache import runs
from tests.command import kreduce
from tests.formats.files import write_files
from tests.jobs.tasks import fails
from tests.sources.jobs import PAIRS, job_on, pairs, pairs_in, table, tar_of, zip_of

PACK = {
    "a.zip": zip_of,
    "a.tar": tar_of,
    "a.tar.gz": lambda files: tar_of(files, "gz"),
    "a.TGZ": lambda files: tar_of(files, "gz"),
    "a.tar.xz": lambda files: tar_of(files, "xz"),
    "padded.txz": lambda files: tar_of(files, "xz").ljust(10240, b"\0"),
    "padded.tbz2": lambda files: tar_of(files, "bz2").ljust(10240, b"\0"),
}
each_kind = pytest.mark.parametrize("name", list(PACK)[:3])


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def link(type, target):
    info = tarfile.TarInfo()
    info.type, info.linkname = type, target
    return info


@pytest.mark.parametrize("name", PACK)
def test_members_are_read_as_a_folder_s_files_are(tmp_path, name):
    files = {
        "./2024/a.txt": "one\ntwo\n",
        "2024/b.txt.gz": gzip.compress(b"three\n"),
        "empty.txt": "",
        "__MACOSX/2024/._a.txt": b"\0\5\x16\7",
        "2024/._a.txt": b"\0\5\x16\7",
        "2024/Thumbs.db": b"\xd0\xcf\x11\xe0",
        "../../up.txt": "four",
    }
    write_files(tmp_path / "in", {name: PACK[name](files)})
    assert pairs(tmp_path, "in") == [
        (f"in/{name}/2024/a.txt", "one"),
        (f"in/{name}/2024/a.txt", "two"),
        (f"in/{name}/2024/b.txt.gz", "three"),
        (f"in/{name}/up.txt", "four"),
    ]
    assert not list(tmp_path.parent.rglob("up.txt"))


@each_kind
def test_tables_in_an_archive_have_the_columns_of_all_and_of_their_folders(tmp_path, name):
    files = {
        "year=2023/a.csv": "id,city\n1,Oslo\n",
        "year=2024/b.parquet": parquet(id=["2"], n=[5]),
        "year=2025/c.jsonl": '{"id": "3"}\n',
    }
    write_files(tmp_path, {name: PACK[name](files)})
    assert table(tmp_path, name).to_pylist() == [
        {"id": "1", "city": "Oslo", "year": 2023, "n": None},
        {"id": "2", "city": None, "year": 2024, "n": 5},
        {"id": "3", "city": None, "year": 2025, "n": None},
    ]
    write_files(tmp_path, {name: PACK[name](files | {"year=2026/d.csv": "id\n1,2,3\n"})})
    chosen = table(tmp_path, name, input="columns=['id'], where=pc.field('year') == 2024")
    assert chosen.to_pydict() == {"id": ["2"]}


def test_a_path_goes_on_inside_an_archive_only_where_it_spells_one(tmp_path):
    inner = zip_of({"c.jpg": "c", "d.txt": "d"})
    files = {"x/a.jpg": "a", "x/b.txt": "b", "x/in.zip": inner}
    write_files(tmp_path, {"s/1.tar": tar_of(files), "s/2.tar/x/e.jpg": "e", "s/f.jpg": "f"})

    def found(*paths, format="files"):
        return "".join(value for _, value in pairs(tmp_path, *paths, format=format))

    assert found("s/*.tar/**/*.jpg", format="bytes") == "ea"
    assert found("s/**/*.jpg") == "ef"
    assert found("s/1.tar") == "abcd"
    assert found("s/1.tar/x/in.zip/*.txt", "s/1.{tar,zip}/x/a.jpg", "s/1.tar/*/a*") == "ad"
    with fails(Reason.INPUT_NOT_FOUND, "s/1.tar/*.png"):
        found("s/1.tar/*.png")


def test_bytes_and_a_splitter_get_the_archive_itself(tmp_path):
    write_files(tmp_path, {"a.zip": (packed := zip_of({"a": "1"}))})
    for head in "input_format = 'bytes'", "def splitter(path, file): yield path, file.read()":
        code = f"{head}\noutput_format = 'jsonl'\ndef mapper(path, data): yield path, len(data)"
        assert pairs_in(job_on(tmp_path, code, "a.zip").run().output) == [("a.zip", len(packed))]


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_zip_is_cut_between_members(tmp_path, request, where):
    files = {f"{n:03}.txt": random.Random(n).randbytes(300).hex() for n in range(100)}
    path = f"{tmp_path if where == 'disk' else request.getfixturevalue('bucket')}/a.zip"
    storage_at(path).write(path, zip_of(files))
    job = job_on(tmp_path, PAIRS, path, options={"splitSize": 5000}).run()
    assert len(job.results["map-1"]) > 5
    assert pairs_in(job.output) == [(f"{path}/{name}", text) for name, text in files.items()]


def test_members_larger_than_what_is_kept_of_their_start_are_read_whole(tmp_path):
    rows = "".join(f"{n},{'x' * 1000}\n" for n in range(5000))
    files = {"a.csv": f"n,text\n{rows}", "b.csv": f"n,text\n{rows}"}
    write_files(tmp_path, {"a.tgz": gzip.compress(tar_of(files), 1)})
    found = table(tmp_path, "a.tgz", input="schema=pa.schema({'n': pa.int64()})")
    assert found["n"].to_pylist() == [*range(5000)] * 2


def test_names_are_as_windows_and_macos_meant_them(tmp_path):
    packed = zip_of({"a\\b.txt": "1", "XX.txt": "2", "Y.txt": "3"})
    packed = packed.replace(b"XX", "ü".encode()).replace(b"Y.txt", "é.txt".encode("cp437"))
    write_files(tmp_path, {"a.zip": packed})
    assert [key for key, _ in pairs(tmp_path, "a.zip")] == [
        f"a.zip/{name}.txt" for name in ("a/b", "ü", "é")
    ]


def test_half_a_japanese_letter_is_no_backslash(tmp_path):
    write_files(tmp_path, {"a.zip": zip_of({"XX.txt": "1"}).replace(b"XX", "表".encode("cp932"))})
    assert len(pairs(tmp_path, "a.zip")) == 1


def test_spark_s_finished_output_is_read_beside_what_a_later_job_left(tmp_path):
    files = {"o/_temporary/0/a": "0", "o/part-0": "1", "o/_SUCCESS": ""}
    write_files(tmp_path, {"a.tar": tar_of(files)})
    assert pairs(tmp_path, "a.tar") == [("a.tar/o/part-0", "1")]


TAR = tar_of({"a.txt": "1\n" * 600, "b.txt": "2\n"})
ZIP = zip_of({"a.txt": "".join(map(str, range(999)))})
REFUSED = {
    "cut in a member": ("a.tar", TAR[:900], "cut short"),
    "cut between members": ("a.tar", TAR[:2048], "cut short"),
    "a damaged header": ("a.tar", TAR[:2050] + b"?" + TAR[2051:], "damaged"),
    "two in one file": ("a.tar", TAR + TAR, "more after its end"),
    "a wrong checksum": ("a.tgz", gzip.compress(TAR)[:-8] + bytes(8), "damaged"),
    "a Delta table": ("a.zip", zip_of({"t/a.txt": "1", "t/_delta_log/0.json": ""}), "unpack"),
    "Spark's, unfinished": ("a.zip", zip_of({"o/part-0": "1", "o/_temporary/": ""}), "_SUCCESS"),
    "no tar": ("a.tar", b"hello\n" * 200, "damaged"),
    "a name twice": ("a.tar", tar_of([("a", "1"), ("./a", "2")]), "twice"),
    "a hard link": ("a.tar", tar_of({"a": "1", "b": link(tarfile.LNKTYPE, "a")}), "a link"),
    "a link to outside": ("a.tar", tar_of({"b": link(tarfile.SYMTYPE, "/etc/hosts")}), "a link"),
    "a zip with no end": ("a.zip", ZIP[:-30], "cut short"),
    "a changed byte": ("a.zip", ZIP[:99] + bytes([ZIP[99] ^ 1]) + ZIP[100:], "damaged"),
    "a password": ("a.zip", ZIP.replace(b"\x14\0\0\0\x08", b"\x14\0\1\0\x08"), "encrypted"),
    "Deflate64": ("a.zip", ZIP.replace(b"\x14\0\0\0\x08", b"\x14\0\0\0\x09"), "deflate64"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_archive_that_would_lose_or_repeat_records_is_refused(tmp_path, case):
    name, content, words = REFUSED[case]
    write_files(tmp_path, {name: content})
    with fails(Reason.BAD_INPUT, name, words):
        pairs(tmp_path, name)


def test_a_name_twice_in_a_zip_is_refused_however_it_is_cut(tmp_path):
    files = {name: random.Random(0).randbytes(900).hex() for name in ("a.txt", "b", "c.txt")}
    write_files(tmp_path, {"a.zip": zip_of(files).replace(b"c.txt", b"a.txt")})
    with fails(Reason.BAD_INPUT, "a.zip/a.txt", "twice"):
        pairs(tmp_path, "a.zip", splitSize=500)


def test_a_link_to_a_member_that_is_read_anyway_is_left_out(tmp_path):
    files = {"v1/a": "1", "latest": link(tarfile.SYMTYPE, "v1")}
    write_files(tmp_path, {"a.tar": tar_of(files)})
    assert pairs(tmp_path, "a.tar") == [("a.tar/v1/a", "1")]


def test_members_that_are_too_many_too_large_or_too_deep_are_refused(tmp_path, monkeypatch):
    nested = zip_of({"a.txt": "1"})
    for _ in range(members.MAX_DEPTH - 1):
        nested = zip_of({"in.zip": nested})
    (huge := tarfile.TarInfo("a.txt")).size = 1 << 40
    with zipfile.ZipFile(tmp_path / "huge.zip", "w") as archive:
        archive.writestr("a.txt", "1")
        archive.infolist()[0].file_size = 1 << 40
    many = {str(n): "1" for n in range(9)}
    files = {"fine.zip": nested, "deep.zip": zip_of({"in.zip": nested}), "huge.tar": huge.tobuf()}
    write_files(tmp_path, files | {"many.tar": tar_of(many), "many.zip": zip_of(many)})
    assert pairs(tmp_path, "fine.zip") == [("fine.zip/in.zip/in.zip/a.txt", "1")]
    monkeypatch.setattr(members, "MAX_MEMBERS", 8)
    monkeypatch.setattr(zip, "MAX_DIRECTORY", 400)
    limits = {"deep.zip": "3 deep", "huge.zip": "2,000 times", "huge.tar": "2,000 times"}
    for name, words in (limits | {"many.tar": "8 members", "many.zip": "list of members"}).items():
        with fails(Reason.LIMIT_EXCEEDED, name, words):
            pairs(tmp_path, name)


def test_a_trial_stops_inside_an_archive(tmp_path):
    write_files(tmp_path, {"a.tar": TAR[:2050]})
    assert len(pairs_in(job_on(tmp_path, PAIRS, "a.tar", limit=3).run().output)) == 3


def test_a_cached_job_maps_only_the_new_archive(tmp_path):
    write_files(tmp_path, {"in/1.zip": zip_of({"a": "1"})})
    runs.run(tmp_path, PAIRS)
    write_files(tmp_path, {"in/2.tar": tar_of({"b": "2"})})
    assert runs.checked(tmp_path, PAIRS).ran == [("map-1", 1)]
    other = runs.checked(tmp_path, PAIRS, input={"paths": ["in/1.zip/a"]})
    assert len(pairs_in(other.output)) == 1


def test_streaming_drops_the_byte_order_mark_of_each_member(tmp_path):
    write_files(tmp_path, {"a.zip": zip_of({"a": "\ufeff1\n", "b": "\ufeff2\n"})})
    assert kreduce("streaming", "-input", "a.zip", cwd=tmp_path).stdout == "1\n2\n"
