"""A commit that adds to an output loses no old row, and adds no new one twice.

It is broken at each call that changes storage, right after it, and at every few reads.
With KREDUCE_EVERY_CALL=1 it is broken at all reads too, and in all ways on S3.
"""

import errno
import json
import math
import os
from contextlib import nullcontext, suppress
from pathlib import Path

import pyarrow as pa
import pytest

from kreduce.model.reasons import FilesLostError, Reason, TaskError
from kreduce.output.commit_task import commit
from kreduce.output.staging import clean
from kreduce.plan.file import open_plan
from kreduce.storage import storage_at
from kreduce.storage.delta_log import open_table
from tests.jobs.tasks import fails, living_pulse
from tests.outputs.jobs import job_of
from tests.storage.commit_scene import Killed, at_call

# A row is its day and its own name.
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
