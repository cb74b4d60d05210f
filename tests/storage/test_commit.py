"""A commit is stopped, failed and frozen at each call to storage in turn, on disk and on S3.

Before every call, `_SUCCESS` must be absent, or stand over exactly one job's files.
A commit that adds to an output is broken at each call that changes storage, right after it, and at
every few reads. With KREDUCE_EVERY_CALL=1 it is broken at all reads too, and in all ways on S3.
"""

import errno
import itertools
import json
import math
import os
import random
import shutil
import threading
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from kreduce.model.reasons import FilesLostError, Reason, TaskError
from kreduce.output.commit_task import commit
from kreduce.output.earlier_commits import finish_commits
from kreduce.output.staged_parts import SKIPPED_SUFFIX
from kreduce.output.staging import clean
from kreduce.plan.file import open_plan
from kreduce.storage import disk, storage_at, threads
from kreduce.storage.delta_log import open_table
from tests.jobs.tasks import Job, fails, list_files, living_pulse
from tests.outputs.jobs import job_of

# The same names with the same sizes, and a file that the next job writes just as the old one did.
OLD = {f"part-0000{n}": f"k{n}\t0\n" for n in range(3)}
NEW = {"part-00000": "k0\t1\n", "part-00001": "", "_skipped.jsonl": "0\n"}
NEXT = {"part-00000": "k0\t2\n", "part-00001": "k1\t2\n", "part-00002": "k2\t0\n"}
PARTS = [[("k0", 1)], []]
NEXT_PARTS = [[("k0", 2)], [("k1", 2)], [("k2", 0)]]


class Killed(BaseException):
    pass


class Scene:
    """Output folders in one kind of storage, and a hook before each call to it."""

    def __init__(self, root, base, refuse):
        self.root, self._base, self.refuse = root, base, refuse
        self._numbers = itertools.count()
        self._hook, self._busy = None, False
        self.wrong = []

    def before_call(self, changes):
        if self._hook is None or self._busy:
            return None
        self._busy = True
        try:
            if changes:
                self.check()
            return self._hook(changes)
        except Exception as error:  # the commit must not take it for a fault of the storage
            if not isinstance(error, OSError) or error.errno != errno.EIO:
                self.wrong.append(error)
            raise
        finally:
            self._busy = False

    @contextmanager
    def hooked(self, hook):
        """Inside a hook, too: for a job that runs while another is frozen."""
        before, self._hook, self._busy = (self._hook, self._busy), hook, False
        try:
            yield
        finally:
            self._hook, self._busy = before
        assert not self.wrong

    def content(self):
        storage = storage_at(self.out)
        files = (entry for entry in storage.entries(self.out, bool) if not entry.is_folder)
        return {entry.name: storage.read(entry.path).decode() for entry in files}

    def check(self):
        if storage_at(self.out).stat(f"{self.out}/_SUCCESS"):
            files = self.content()
            del files["_SUCCESS"]
            assert files in (OLD, NEW, NEXT)

    def assert_complete(self, files):
        assert self.content() == files | {"_SUCCESS": ""}

    def job(self, overwrite=True, **output):
        return Job(self.root, output={"path": self.out, "overwrite": overwrite, **output})

    def ready(self, overwrite=True, **output):
        """A job with its parts staged, beside an old output, a loser's part and a dead job's."""
        self.out = f"{self._base}/out-{next(self._numbers)}"
        old = {"_kreduce-dead-1/00000-a": ""} | (OLD | {"_SUCCESS": ""} if overwrite else {})
        write = storage_at(self.out).write
        for name, text in old.items():
            write(f"{self.out}/{name}", text.encode(), parents=True)
        job = self.job(overwrite, **output)
        for attempt, text in {"a": b"0\n", "loser": b"1\n"}.items():
            write(job.staged_path("map-1", 0, attempt) + SKIPPED_SUFFIX, text)
        return job.stage([("loser", 0)], attempt="loser").stage(*PARTS)

    def stop(self, job, when, how=Killed):
        """Commits until `when` holds, and no call arrives after that. Returns whether it held."""
        stopped = []

        def hook(changes):
            if stopped or when(changes):
                stopped.append(True)
                return self.refuse(how)
            return None

        with self.hooked(hook), suppress(Killed, OSError):
            job.commit("stopped")
        return bool(stopped)


def at_call(number):
    calls = itertools.count()
    return lambda _: next(calls) == number


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    def refuse(how):
        raise how

    def hooked(function, changes):
        def call(*arguments, **options):
            if arguments[:1] != ("/",):  # which is not on the storage that fails
                scene.before_call(changes and (function is not open or "w" in arguments[1]))
            return function(*arguments, **options)

        return call

    scene = Scene(tmp_path, tmp_path, refuse)
    for name in ("rename", "replace", "unlink", "rmdir", "mkdir", "listdir", "stat"):
        monkeypatch.setattr(os, name, hooked(getattr(os, name), name not in ("listdir", "stat")))
    monkeypatch.setattr(os, "fsync", hooked(lambda _: None, False))
    monkeypatch.setattr(disk, "open", hooked(open, True), raising=False)
    write_log = DeltaTable.create_write_transaction  # which does not go through `os`
    monkeypatch.setattr(DeltaTable, "create_write_transaction", hooked(write_log, True))
    return scene


@pytest.fixture
def on_s3(tmp_path, monkeypatch, proxy, bucket):
    """The hook runs in the proxy, so a frozen request is already on its way."""
    monkeypatch.setattr(threads, "REQUESTS_AT_ONCE", 1)
    scene = Scene(tmp_path, bucket, lambda _: 400)  # which obstore does not try again
    proxy.on_request = lambda method, key: scene.before_call(method not in ("GET", "HEAD") and key)
    return scene


@pytest.fixture(params=["on_disk", "on_s3"])
def scene(request):
    return request.getfixturevalue(request.param)


def test_a_commit_that_fails_at_any_call_is_finished_by_a_retry(scene):
    for step in itertools.count():
        job = scene.ready(overwrite=step % 2 == 0)
        stopped = scene.stop(job, at_call(step), OSError(errno.EIO, "away"))
        scene.check()
        job.commit()
        scene.assert_complete(NEW)
        if not stopped and step % 2 == 0:
            break
    assert step > 30


def test_a_commit_that_is_killed_at_any_call_leaves_the_old_output_or_can_be_finished(scene):
    finished = 0
    for step in itertools.count():
        job = scene.ready()
        if not scene.stop(job, at_call(step)):
            break
        clean(job.settings.scratch)
        if finish_commits(scene.out):
            finished += 1
            scene.assert_complete(NEW)
        else:
            assert scene.content() in (OLD | {"_SUCCESS": ""}, NEW | {"_SUCCESS": ""})
    assert finished > 10


@pytest.mark.parametrize("retried", [False, True])
@pytest.mark.parametrize("next_job", ["finished", "half done"])
@pytest.mark.timeout(900)  # two commits for each storage call: minutes on S3, on a slow machine
def test_a_commit_that_is_frozen_at_any_call_leaves_the_next_job_alone(scene, retried, next_job):
    for step in itertools.count():
        job, is_due, later = scene.ready(), at_call(step), []

        def has_placed_a_part(changes):
            return changes and scene.content().get("part-00000") == NEXT["part-00000"]

        def freeze(changes, job=job, is_due=is_due, later=later):
            if is_due(changes):
                if retried:
                    job.commit("living")
                later.append(scene.job().stage(*NEXT_PARTS))
                if next_job == "finished":
                    later[0].commit()
                else:
                    assert scene.stop(later[0], has_placed_a_part)

        with scene.hooked(freeze), suppress(TaskError, OSError):
            job.commit("zombie")
        if not later:
            break
        if next_job == "half done":
            assert "_SUCCESS" not in scene.content()
            later[0].commit()
        scene.assert_complete(NEXT)
    assert step > 30


def test_a_commit_that_is_frozen_at_any_change_leaves_its_half_done_retry_alone(scene):
    def is_half_done(changes):
        return changes and scene.content().get("part-00000") == NEW["part-00000"]

    for step in itertools.count():
        job, is_due, retries = scene.ready(), at_call(step), []

        def freeze(changes, job=job, is_due=is_due, retries=retries):
            if changes and is_due(changes):
                retries.append(scene.stop(job, is_half_done))

        with scene.hooked(freeze), suppress(TaskError, OSError):
            job.commit("zombie")
        job.commit()
        scene.assert_complete(NEW)
        if not retries:
            break
    assert step > 10


def test_a_job_that_is_killed_as_it_takes_over_half_a_commit_leaves_one_to_finish(on_disk):
    seen = []
    for step in itertools.count():
        first = on_disk.ready()
        on_disk.stop(first, lambda _: on_disk.content().get("part-00000") == NEW["part-00000"])
        second = on_disk.job().stage(*NEXT_PARTS)
        if not on_disk.stop(second, at_call(step)):
            break
        for job in (first, second):
            clean(job.settings.scratch)
        finish_commits(on_disk.out)
        seen.append(on_disk.content())
    assert [each for each, _ in itertools.groupby(seen)] == [
        files | {"_SUCCESS": ""} for files in (NEW, NEXT)
    ]


def test_a_copy_of_a_half_committed_folder_can_be_finished(on_disk):
    assert on_disk.stop(on_disk.ready(), lambda _: "_SUCCESS" not in on_disk.content())
    on_disk.out = shutil.copytree(on_disk.out, f"{on_disk.out}-copy", copy_function=shutil.copy)
    assert finish_commits(on_disk.out)
    on_disk.assert_complete(NEW)


def test_a_parquet_commit_killed_at_any_call_still_gives_one_schema(on_disk):
    on_disk.check = lambda: None
    for step in itertools.count():
        job = on_disk.ready(format="parquet").stage([("a", 1)], [], [("b", 2.5)])
        stopped = on_disk.stop(job, at_call(step))
        job.commit()
        assert len({pq.read_schema(part) for part in Path(on_disk.out).glob("part-*")}) == 1
        assert pq.read_table(on_disk.out)["value"].to_pylist() == [1.0, 2.5]
        if not stopped:
            break


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_commits_in_any_order_of_calls_both_succeed(on_disk, overwrite):
    for seed in range(60):
        assert take_turns(on_disk, on_disk.ready(overwrite), random.Random(seed)) == []
        on_disk.assert_complete(NEW)


def take_turns(scene, job, chance):
    """Runs two commits, one call at a time, and returns what went wrong."""
    turns = [threading.Semaphore(1), threading.Semaphore(0)]
    done, wrong = set(), []
    switching = chance.choice([0.02, 0.1, 0.5])

    def hook(_):
        me = int(threading.current_thread().name)
        if not done and chance.random() < switching:
            scene._busy = False
            turns[1 - me].release()
            turns[me].acquire()

    def run(me):
        turns[me].acquire()
        try:
            job.commit(str(me))
        except Exception as error:
            wrong.append(error)
        done.add(me)
        turns[1 - me].release()

    attempts = [threading.Thread(target=run, args=[me], name=str(me)) for me in (0, 1)]
    with scene.hooked(hook):
        for thread in attempts:
            thread.start()
        for thread in attempts:
            thread.join()
    return wrong


def test_a_lost_part_is_not_taken_for_the_old_one_of_its_name_and_size(on_disk):
    blamed = set()
    for step in itertools.count():
        job = on_disk.ready()
        on_disk.stop(job, at_call(step))
        if not (part := Path(job.staged_path("reduce-1"))).exists():
            break
        part.unlink()
        with fails(Reason.FILE_LOST, "part-00000") as lost:
            job.commit()
        blamed.add((lost.value.stage, *lost.value.indexes))
        on_disk.check()
        if lost.value.stage == "reduce-1":
            job.stage(*PARTS).commit()
            on_disk.assert_complete(NEW)
    assert blamed == {("reduce-1", 0), ("plan", 0)}


def test_of_two_jobs_with_one_output_the_second_never_mixes_with_the_first(scene):
    first = scene.ready(overwrite=False)
    second = scene.job(overwrite=False).stage([("other", 1)])
    first.commit()
    with fails(Reason.OUTPUT_EXISTS):
        second.commit()
    scene.assert_complete(NEW)


def test_half_a_commit_is_refused_as_input(scene):
    job = scene.ready(overwrite=False)
    scene.stop(job, lambda _: "part-00000" in scene.content())
    for pattern in (str(scene.out), f"{scene.out}/part-*"):
        with fails(Reason.BAD_INPUT, "half of a job's commit", "kreduce commit"):
            list_files(pattern)
    job.commit()
    assert list_files(str(scene.out))


def test_half_a_commit_is_named_to_the_next_job(scene):
    scene.stop(scene.ready(overwrite=False), lambda _: "part-00000" in scene.content())
    with fails(Reason.OUTPUT_EXISTS, "kreduce commit", "--overwrite"):
        scene.job(overwrite=False)


def test_a_full_disk_during_the_commit_leaves_the_old_output(on_disk, monkeypatch):
    job = on_disk.ready()
    with monkeypatch.context() as patch:
        patch.setattr(disk, "open", lambda p, m: open("/dev/full" if "w" in m else p, m), False)  # noqa: SIM115
        with pytest.raises(OSError, match="No space"):
            job.commit()
    on_disk.assert_complete(OLD)


def test_a_record_of_the_release_before_is_finished_before_an_append(on_disk):
    job = on_disk.ready()
    on_disk.stop(job, lambda _: "_SUCCESS" not in on_disk.content())
    [record] = map(Path, job.plan.staging.record_files())
    fields = json.loads(record.read_text())
    del fields["kept"]
    record.write_text(json.dumps(fields | {"version": 2}))
    job_of([("k", 1)], path=on_disk.out, append=True).run()
    content = on_disk.content()
    assert content.items() >= NEW.items()
    assert [content[name] for name in sorted(content.keys() - NEW.keys())] == ["", "k\t1\n"]


# Jobs that add to an output. A row is its day and its own name.
EARLY, FIRST, SECOND = ["1a", "2b"], ["2c", "3d"], ["3e"]
WAYS = [
    ("jsonl", "append"),
    ("jsonl", "overwritePartitions"),
    ("delta", "append"),
    ("delta", "overwritePartitions"),
    ("delta", "overwrite"),
]
EVERY_CALL = bool(os.getenv("KREDUCE_EVERY_CALL"))
READ_STRIDE = 40


def after_change(number, is_due):
    """For the first call that `is_due`, once so many changes have been let through."""
    passed = 0

    def when(changes):
        nonlocal passed
        if passed == number and is_due(changes):
            passed = math.inf
            return True
        passed += bool(changes)
        return False

    return when


def files_in(folder):
    storage = storage_at(folder)
    return {entry.path: storage.read(entry.path) for entry in storage.walk(folder, bool)}


def put_back(files):
    for path, content in files.items():
        storage_at(path).write(path, content, parents=True)


class Adding:
    """Jobs of one format and mode in a scene, each run up to its commit."""

    def __init__(self, scene, format, mode):
        self.scene, self.format, self.mode = scene, format, mode
        scene.check = self.check

    def cases(self):
        """The job with the FIRST rows, just before its commit, and the call at which to break it.

        Both jobs run their tasks once. For each case their files are put back as they were.
        """
        self.start()
        self._second = self.staged(SECOND)
        self._second_files = files_in(self._second.staging.path)
        self._remove(self._second.staging.path)
        job, calls = self.staged(FIRST), []
        files = files_in(self.scene.out)

        def start_again():
            self._remove(self.scene.out)
            put_back(files)
            for note in self.scene.root.glob("scratch/**/*.placed"):
                note.unlink()

        job.commit()  # the first in a process also makes the calls of its imports
        assert self.rows() == self.after(FIRST)
        start_again()
        with self.scene.hooked(calls.append):
            job.commit()
        for when in self._breaks(calls):
            start_again()
            yield job, when

    def _remove(self, folder):
        storage, second = storage_at(folder), self._second.staging
        storage.remove_tree(folder)
        # The S3 server goes on listing an emptied folder, which would be taken for a rival's.
        for path in second.path, second.records:
            storage.remove(path)

    def _breaks(self, calls):
        if EVERY_CALL:
            return map(at_call, range(len(calls)))
        changes = [at for at, call in enumerate(calls) if call]
        assert len(changes) > 5
        is_remote = "://" in self.scene.out
        breaks = [] if is_remote else list(map(at_call, range(0, len(calls), READ_STRIDE)))
        # By the changes before them, since deltalake does not always make the same reads.
        for number, at in enumerate(changes):
            if not (is_remote and self.format == "delta") or "_delta_log" in calls[at]:
                breaks.append(after_change(number, bool))
                if at + 1 not in (*changes, len(calls)):
                    breaks.append(after_change(number + 1, lambda _: True))
        assert breaks
        return breaks

    def commit_second(self):
        put_back(self._second_files)
        self._second.commit()

    def start(self):
        self.scene.out = f"{self.scene._base}/out"
        self.job(EARLY).run()

    def job(self, rows):
        rows = [{"day": int(row[0]), "name": row[1]} for row in rows]
        options = {"path": self.scene.out, "format": self.format, self.mode: True}
        return job_of(rows, arguments="partition_by=['day']", **options)

    def staged(self, rows, meanwhile=None):
        """With `meanwhile`, the job goes on to its end after that."""
        job = self.job(rows)
        run = job.runner.run

        def hold_back(task):
            if task.id.stage != "commit":
                return run(task)
            plan = open_plan(job.settings, task).commit_plan()

            def attempt(name="retry"):
                (own := type(task)()).CopyFrom(task)
                own.id.attempt = name
                commit(job.settings, plan, own, living_pulse())

            job.commit, job.staging = attempt, plan.staging
            job.runner.run = run
            if not meanwhile:
                raise Killed
            meanwhile(job)
            return run(task)

        job.runner.run = hold_back
        with suppress(Killed):
            job.run(remake_lost_files=True)
        return job

    def rows(self):
        """As a reader sees them, or None if the output says that it is not whole."""
        out = self.scene.out
        storage = storage_at(out)
        if self.format == "delta":
            table = pa.RecordBatchReader.from_stream(open_table(out).scan()).read_all()
            return sorted(f"{row['day']}{row['name']}" for row in table.to_pylist())
        if not storage.is_file(f"{out}/_SUCCESS"):
            return None
        parts = ((e.path.split("day=")[1][0], storage.read(e.path)) for e in storage.walk(out))
        return sorted(day + json.loads(row)["name"] for day, t in parts for row in t.splitlines())

    def after(self, *jobs):
        rows = EARLY
        for new in jobs:
            days = {"append": "", "overwrite": "123"}.get(self.mode, [row[0] for row in new])
            rows = [row for row in rows if row[0] not in days] + new
        return sorted(rows)

    def check(self):
        orders = (), (FIRST,), (SECOND,), (FIRST, SECOND), (SECOND, FIRST)
        if self.format != "delta":  # whose readers go by the log, which changes at one stroke
            assert self.rows() in (None, *(self.after(*jobs) for jobs in orders))


# Replacing partitions makes each kind of request but that for a log.
ON_S3 = WAYS if EVERY_CALL else WAYS[1:3]
CASES = [*(("on_disk", *way) for way in WAYS), *(("on_s3", *way) for way in ON_S3)]


@pytest.fixture(params=CASES, ids="-".join)
def adding(request):
    return Adding(request.getfixturevalue(request.param[0]), *request.param[1:])


@pytest.mark.timeout(900)
def test_a_commit_that_adds_and_fails_at_any_call_adds_once(adding):
    for job, when in adding.cases():
        assert adding.scene.stop(job, when, OSError(errno.EIO, "away"))
        assert adding.rows() in (None, adding.after(), adding.after(FIRST))
        job.commit()
        job.commit("once-more")
        assert adding.rows() == adding.after(FIRST)
        assert not job.staging.commit_has_begun


@pytest.mark.timeout(900)
def test_a_commit_that_adds_and_is_killed_at_any_call_is_finished_by_the_next_job(adding):
    for job, when in adding.cases():
        assert adding.scene.stop(job, when)
        has_begun = clean(job.settings.scratch, keep=True) or adding.rows() != adding.after()
        adding.commit_second()
        with (
            suppress(FilesLostError)
            if not has_begun or adding.mode == "overwrite"
            else nullcontext()
        ):
            job.commit()  # which must see that it is done, or a new plan would run the job again
        assert adding.rows() == adding.after(*[FIRST] * has_begun, SECOND)


@pytest.mark.timeout(900)
def test_a_commit_that_adds_and_is_frozen_at_any_call_is_whole_or_absent_beside_the_next(adding):
    for job, is_due in adding.cases():
        frozen, has_succeeded = [], False

        def freeze(changes, is_due=is_due, frozen=frozen):
            if is_due(changes):
                frozen.append(adding.commit_second())

        with adding.scene.hooked(freeze), suppress(TaskError, OSError):
            job.commit("zombie")
            has_succeeded = True
        assert frozen
        allowed = [adding.after(FIRST, SECOND)]
        if adding.format == "delta" and adding.mode != "overwrite":  # its log puts them in order
            assert has_succeeded
            allowed.append(adding.after(SECOND, FIRST))
        elif not has_succeeded:
            allowed.append(adding.after(SECOND))
        assert adding.rows() in allowed


@pytest.mark.parametrize(("format", "mode"), WAYS[:3])
def test_a_job_that_loses_a_part_in_its_commit_starts_again_and_adds_once(on_disk, format, mode):
    (adding := Adding(on_disk, format, mode)).start()

    def lose_a_part(job):
        on_disk.stop(job, lambda _: len(list(Path(job.staging.path).glob("map-*_?"))) == 1)
        next(Path(job.staging.path).glob("map-*_?")).unlink()
        if format != "delta":
            with fails(Reason.OUTPUT_EXISTS, "cannot be finished", "remove"):
                adding.job(SECOND).run()

    job = adding.staged(FIRST, lose_a_part)
    assert len(job.results["plan"]) == 2
    assert adding.rows() == adding.after(FIRST)
    assert not job.staging.commit_has_begun
