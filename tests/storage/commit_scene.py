"""An output on disk or in S3, whose commit can be broken at any call to storage."""

import errno
import itertools
import os
from contextlib import contextmanager, suppress

import pytest
from deltalake import DeltaTable

from kreduce.output.staged_parts import SKIPPED_SUFFIX
from kreduce.storage import disk, storage_at, threads
from tests.jobs.tasks import Job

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
