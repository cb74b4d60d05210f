"""`--profile`: a thread looks at the task's stack many times a second, and adds up what it sees."""

import opcode
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from kreduce.model import PACKAGE_FOLDER
from kreduce.model.activity import Activity
from kreduce.model.work import Destination
from kreduce.program.packages import is_installed
from kreduce.protocol.coordinator_pb2 import Profile
from kreduce.tasks.context import TaskContext

SAMPLE_SECONDS = 0.002
_KEPT_FUNCTIONS = 20
_RESUME = opcode.opmap["RESUME"]
# What runs for the job while one of our own packages is the nearest frame.
_JOB_CODE_IN = {
    "kreduce.tasks.calls": "the mapper's calls",
    "kreduce.program": "the queries that were returned",
}


class Profiler:
    def __init__(self, context: TaskContext) -> None:
        self._settings = settings = context.settings
        only_writes_output = all(
            each.to in (Destination.OUTPUT, Destination.FUSED) for each in context.outlets
        )
        self._sink = Activity.WRITING if only_writes_output else Activity.SHUFFLE
        self._app = f"/{(settings.spec.app or '').partition('.')[0]}/"
        self._parts: dict[str, float] = defaultdict(float)
        self._functions: dict[str, float] = defaultdict(float)

    @contextmanager
    def sampling(self) -> Iterator[Callable[[], Profile]]:
        task, done, usual = threading.get_ident(), threading.Event(), sys.getswitchinterval()

        def sample() -> None:
            last = time.perf_counter()
            while not done.wait(SAMPLE_SECONDS):
                frame, now = sys._current_frames()[task], time.perf_counter()
                self._add(frame, now - last)
                last = now

        sys.setswitchinterval(SAMPLE_SECONDS / 20)  # or it would mostly get its turn during I/O
        (sampler := threading.Thread(target=sample, daemon=True)).start()
        try:
            yield self._result
        finally:
            done.set()
            sampler.join()
            sys.setswitchinterval(usual)

    def _result(self) -> Profile:
        slowest = sorted(self._functions.items(), key=lambda each: -each[1])[:_KEPT_FUNCTIONS]
        return Profile(
            parts={str(part): n for part, n in self._parts.items()}, functions=dict(slowest)
        )

    def _add(self, top: FrameType, seconds: float) -> None:
        # The compiled core lets no thread in. So its time is seen on entering the next function.
        is_entering = top.f_code.co_code[top.f_lasti] == _RESUME
        is_from_core = top.f_back and top.f_back.f_code.co_filename.startswith(PACKAGE_FOLDER)
        frame, part = top.f_back if is_entering and is_from_core else top, None
        while frame and not (part := self._activity_of(frame)):
            frame = frame.f_back
        part = self._sink if part is Activity.PASSING_ON else part or Activity.OTHER
        self._parts[part] += seconds
        if frame and part == Activity.JOB_CODE:
            self._functions[self._name_of(frame)] += seconds

    def _activity_of(self, frame: FrameType) -> Activity | None:
        if (file := frame.f_code.co_filename).startswith(PACKAGE_FOLDER):
            package = sys.modules.get(frame.f_globals.get("__package__", ""))
            return frame.f_globals.get("ACTIVITY") or getattr(package, "ACTIVITY", None)
        is_library = is_installed(file) or (file.startswith("<") and file != "<spec.code>")
        return (
            None
            if is_library and not (self._app in file or "/kreduce_apps/" in file)
            else Activity.JOB_CODE
        )

    def _name_of(self, frame: FrameType) -> str:
        code = frame.f_code
        if code.co_filename.startswith(PACKAGE_FOLDER):
            return _JOB_CODE_IN.get(frame.f_globals.get("__package__", ""), "the command")
        name = code.co_qualname.partition(".<locals>.<")[0]  # a comprehension is of its function
        file = os.path.basename(self._settings.with_code_name(code.co_filename))
        return f"{name} ({file})".encode(errors="backslashreplace").decode()
