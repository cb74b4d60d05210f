import os
import shutil
from pathlib import Path

import pytest

from kreduce.model.reasons import Reason
from kreduce.output.staging import clean
from tests.jobs.tasks import Job, fails

TREE = ["b.txt", "a.txt", "a[1].txt", "_SUCCESS", ".hidden", "x/c.txt", "x/y/d.log", "_tmp/e.txt"]


def make(folder, *names, size=1):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            file.truncate(size)


def listed(job):
    return [piece.name for split in job.splits() for piece in split]


def sizes(job):
    return [sum(piece.end - piece.start for piece in split) for split in job.splits()]


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ("in", "in/a.txt in/a[1].txt in/b.txt in/x/c.txt in/x/y/d.log"),
        ("./in/x/", "./in/x/c.txt ./in/x/y/d.log"),
        ("in/*", "in/a.txt in/a[1].txt in/b.txt in/x/c.txt in/x/y/d.log"),
        ("in/b.txt in/?.txt", "in/b.txt in/a.txt"),
        ("in/a[1].txt in/_SUCCESS in/.h*", "in/a[1].txt in/_SUCCESS in/.hidden"),
        ("*/*/c.txt", "in/x/c.txt"),
        ("in/*/", "in/x/c.txt in/x/y/d.log"),
        ("in/**/[bc].txt **/y/*.log", "in/b.txt in/x/c.txt in/x/y/d.log"),
        ("**/in/**/*.log **/x/**/c.txt", "in/x/y/d.log in/x/c.txt"),
        ("**/y/ in/**/*/", "in/x/y/d.log in/x/c.txt"),
        ("in/x/**", "in/x/c.txt in/x/y/d.log"),
    ],
)
def test_files_come_once_by_pattern_and_sorted_path_as_spelled(tmp_path, patterns, names):
    root = tmp_path / "a [root]"
    make(root / "in", *TREE)
    assert listed(Job(root, *patterns.split())) == names.split()


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "in/a", "other/b")
    (tmp_path / "in/more").symlink_to("../other")
    (tmp_path / "in/again").symlink_to(".")
    assert listed(Job(tmp_path, f"{tmp_path}/in")) == [
        f"{tmp_path}/in/{n}" for n in ("a", "more/b")
    ]


@pytest.mark.parametrize("odd", [os.mkfifo, lambda path: path.symlink_to("nowhere")])
def test_a_pipe_or_broken_link_is_not_left_out_in_silence(tmp_path, odd):
    make(tmp_path, "in/a")
    odd(tmp_path / "in/odd")
    with fails(Reason.BAD_INPUT, "in/odd"):
        Job(tmp_path, "in")


def test_a_name_need_not_be_utf8(tmp_path):
    make(tmp_path, name := os.fsdecode(b"in/caf\xe9"))
    assert listed(Job(tmp_path, "in")) == [name]


@pytest.mark.parametrize("pattern", ["nothing.txt", "in/*.csv", "in/_tmp/none", "empty"])
def test_a_path_that_matches_nothing_fails_before_anything_is_made(tmp_path, pattern):
    make(tmp_path, "in/a", "empty/.keep")
    with fails(Reason.INPUT_NOT_FOUND, pattern):
        Job(tmp_path, "in", pattern)
    assert sorted(os.listdir(tmp_path)) == ["empty", "in"]


@pytest.mark.parametrize(
    ("files", "size", "capacity", "tasks", "reducers"),
    [
        (8, 1000, 64, 1, 1),
        (8, 400_000, 2, 2, 2),
        (1, 256 << 20, 2, 6, 2),
        (7, 50 << 20, 4, 12, 4),
        (1, 10 * 10**9, 8, 80, 40),
    ],
)
def test_defaults_give_even_waves(tmp_path, files, size, capacity, tasks, reducers):
    make(tmp_path / "in", *map(str, range(files)), size=size)
    job = Job(tmp_path, "in", capacity=capacity, app="visits")
    assert (job.input.splits, job.graph.nodes[2].tasks) == (tasks, reducers)
    assert sum(sizes(job)) == files * size
    assert max(sizes(job)) < 1.02 * files * size / tasks


def test_a_combiner_gets_fewer_and_larger_tasks(tmp_path):
    make(tmp_path / "in", "0", size=256 << 20)
    assert Job(tmp_path, "in", capacity=2, app="wordcount").input.splits == 4


def test_ten_terabytes_make_under_20000_tasks(tmp_path):
    make(tmp_path / "in", *map(str, range(1000)), size=10 << 30)
    assert 4000 < Job(tmp_path, "in", capacity=4000).input.splits < 20_000


def test_a_split_size_is_obeyed(tmp_path):
    make(tmp_path, "in/a", "in/b", "in/d", size=40)
    make(tmp_path, "in/c", size=250)
    make(tmp_path, "in/e", "in/f", size=0)
    assert sizes(Job(tmp_path, "in", splitSize=100)) == [80, 100, 100, 90]
    assert Job(tmp_path, "in", splitSize=1, format="files").input.splits == 6


def test_too_many_tasks_are_refused(tmp_path):
    make(tmp_path, "big", size=1 << 40)
    with fails(Reason.LIMIT_EXCEEDED, "50,000", "--split-size"):
        Job(tmp_path, "big", splitSize=1)


@pytest.mark.parametrize(
    ("present", "overwrite", "told"),
    [
        ("out/part-00000", False, "--overwrite"),
        ("out/notes.txt", False, "already exists"),
        ("out", True, "is a file"),
        ("out/part-list.xlsx", True, "part-list.xlsx"),
        ("out/part-00000/a", True, "part-00000"),
        ("out/.git/config", True, ".git"),
    ],
)
def test_output_that_is_not_ours_to_replace_is_refused(tmp_path, present, overwrite, told):
    make(tmp_path, present)
    with fails(Reason.OUTPUT_EXISTS, told):
        Job(tmp_path, output={"overwrite": overwrite})


@pytest.mark.parametrize("pattern", ["out", "link/part-*", ".", "x/../out/part-00000"])
def test_overwrite_never_replaces_the_input(tmp_path, pattern):
    make(tmp_path, "out/part-00000", "x/a")
    (tmp_path / "link").symlink_to("out")
    with fails(Reason.OUTPUT_EXISTS, "holds the input"):
        Job(tmp_path, pattern, output={"overwrite": True})


def test_a_damaged_plan_is_lost_and_never_misread(tmp_path):
    make(tmp_path, "a", size=3)
    job = Job(tmp_path, "a", splitSize=1)
    path, right = Path(job.plan.path), job.splits()
    whole = path.read_bytes()
    for at in range(16, len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            assert job.splits() == right  # the byte was the header's, which has been read
        except Exception as error:
            assert (error.stage, error.indexes) == ("plan", [0])  # noqa: PT017
    path.unlink()
    with fails(Reason.FILE_LOST, "plan"):
        job.splits()


def test_side_files_are_fixed_when_the_job_starts(tmp_path):
    mount = tmp_path / "mount"
    make(mount, "..v1/table.txt", "..v2/table.txt")
    (mount / "..v1/table.txt").write_text("first")
    (mount / "..v1/table.txt").chmod(0o755)
    (mount / "..data").symlink_to("..v1")
    (mount / "table.txt").symlink_to("..data/table.txt")
    job = Job(tmp_path, files=str(mount))
    shutil.rmtree(mount)

    job.plan.program(job.loader(tmp_path / "a pod/0"))
    assert os.listdir() == ["table.txt"]
    assert Path("table.txt").read_text() == "first"
    assert os.access("table.txt", os.X_OK)
    Path(f"{job.plan.path}.files").write_bytes(b"damaged")
    with fails(Reason.FILE_LOST, "files"):
        job.plan.program(job.loader(tmp_path / "another pod/0"))


def test_clean_leaves_things_as_they_were_and_shuts_zombies_out(tmp_path):
    (tmp_path / "mine").mkdir()
    job = Job(tmp_path, output={"path": "mine/new/out"}).stage([("a", 1)])
    clean(job.settings.scratch, keep=True)
    assert (os.listdir(tmp_path / "mine"), os.path.exists(job.plan.path)) == ([], True)
    clean(job.settings.scratch)
    clean(job.settings.scratch)
    with pytest.raises(FileNotFoundError):
        job.stage([("a", 1)], attempt="zombie")
    with fails(Reason.FILE_LOST):
        job.plan.check_folders()
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".scratch", "mine"]
