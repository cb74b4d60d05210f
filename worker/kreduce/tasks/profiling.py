"""`--profile`: a thread looks at the task's stack many times a second, and adds up what it sees."""

import opcode
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from kreduce import graph
from kreduce.program.packages import is_installed
from kreduce.protocol.coordinator_pb2 import Profile
from kreduce.settings import JobSettings

SAMPLE_SECONDS = 0.002
_KEPT_FUNCTIONS = 20
_OURS = os.path.dirname(graph.__file__) + os.sep
_JOB_CODE = "job_code"
# By the start of a module's path. Time in any other module belongs to whoever called it.
_PARTS = {
    "reading": ("tasks/input_reading", "tasks/side"),
    "shuffle": ("shuffle/", "tasks/shuffling", "tasks/segments", "tasks/merge", "tasks/reduce"),
    "writing": ("tasks/parts", "formats/writing", "formats/parquet_part", "formats/partitioning"),
    _JOB_CODE: ("streaming/command",),
    "sink": ("tasks/mapping", "tasks/tables/outlets"),
}
_PARTS["shuffle"] += ("tasks/tables/files", "tasks/tables/reduce")
_RESUME = opcode.opmap["RESUME"]


class Profiler:
    def __init__(self, settings: JobSettings, only_writes_output: bool) -> None:
        self._settings = settings
        self._sink = "writing" if only_writes_output else "shuffle"
        self._app = f"/{(settings.spec.app or '').partition('.')[0]}/"
        self._parts: dict[str, float] = defaultdict(float)
        self._functions: dict[str, float] = defaultdict(float)

    @contextmanager
    def sampling(self) -> Iterator[None]:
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
            yield
        finally:
            done.set()
            sampler.join()
            sys.setswitchinterval(usual)

    def result(self) -> Profile:
        slowest = sorted(self._functions.items(), key=lambda each: -each[1])[:_KEPT_FUNCTIONS]
        return Profile(parts=self._parts, functions=dict(slowest))

    def _add(self, top: FrameType, seconds: float) -> None:
        # The compiled core lets no thread in. So its time is seen on entering the next function.
        is_entering = top.f_code.co_code[top.f_lasti] == _RESUME
        is_from_core = top.f_back and top.f_back.f_code.co_filename.startswith(_OURS)
        frame, part = top.f_back if is_entering and is_from_core else top, None
        while frame and not (part := self._part_of(frame.f_code.co_filename)):
            frame = frame.f_back
        self._parts[self._sink if part == "sink" else part or "other"] += seconds
        if frame and part == _JOB_CODE:
            self._functions[self._name_of(frame)] += seconds

    def _part_of(self, file: str) -> str | None:
        if file.startswith(_OURS):
            module = file.removeprefix(_OURS)
            return next((part for part, starts in _PARTS.items() if module.startswith(starts)), "")
        is_library = is_installed(file) or (file.startswith("<") and file != "<spec.code>")
        return (
            None
            if is_library and not (self._app in file or "/kreduce_apps/" in file)
            else _JOB_CODE
        )

    def _name_of(self, frame: FrameType) -> str:
        code = frame.f_code
        if code.co_filename.startswith(_OURS):
            return "the command"
        name = code.co_qualname.partition(".<locals>.<")[0]  # a comprehension is of its function
        file = os.path.basename(self._settings.with_code_name(code.co_filename))
        return f"{name} ({file})".encode(errors="backslashreplace").decode()
