"""An MRJob's mapper, combiner or reducer as a filter, in this process and with its protocols."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from itertools import chain
from json.encoder import encode_basestring_ascii
from operator import length_hint
from typing import Any

from mrjob.protocol import StandardJSONProtocol

from kreduce.hadoop.call import Call
from kreduce.hadoop.lines import BLOCK, Blocks, whole_lines
from kreduce.model.settings import is_remote
from kreduce.observer import unobserved
from kreduce.program.job_errors import job_error, key_place
from kreduce.storage import storage_at
from kreduce.storage.errors import storage_errors

_METHODS = {"mapper": "map_pairs", "combiner": "combine_pairs", "reducer": "reduce_pairs"}
_SMALL_INTS = {b"%d" % number: number for number in range(1000)}


class Script:
    def __init__(self, job_class: Any, args: list[str], step: int, whole_files: bool) -> None:
        self._job_class = job_class
        self._args = [f"--step-num={step}", *args]
        self._step = step
        self._whole_files = whole_files

    def __call__(self, blocks: Blocks, call: Call, numbered: bool = True) -> Blocks:
        """`numbered`: the blocks are those that `call.place` knows."""
        with ExitStack() as stack:
            paths = []
            if self._whole_files and call.role == "mapper":
                path = os.fsdecode(next(blocks))  # the only block that such a mapper gets
                paths = [stack.enter_context(_on_disk(path)), path]
            output, lines = io.BytesIO(), _Lines(blocks, call, numbered)
            stdout, stderr = _as_text(output), _as_text(_Heard(call))
            chunks = self._run(lines, call, paths, output, stderr.buffer)

            def next_chunk() -> bytes | None:
                # A combiner may run between two chunks of a mapper, with streams of its own.
                with (
                    _environment(call.environment),
                    redirect_stdout(stdout),
                    redirect_stderr(stderr),
                ):
                    try:
                        return next(chunks, None)
                    except (Exception, SystemExit) as error:
                        raise job_error(error, f"the {call.role}", lines.place) from None

            yield from whole_lines(iter(next_chunk, None))
            call.hear_the_rest()
            if paths:
                next(blocks, None)  # checks that the file held still

    def _run(
        self, lines: "_Lines", call: Call, paths: list[str], output: io.BytesIO, errors: Any
    ) -> Iterator[bytes]:
        job = self._job_class([*self._args, f"--{call.role}", *paths])
        job.sandbox(stdout=output, stderr=errors)
        read, write = _faster(*job.pick_protocols(self._step, call.role))
        put, size = output.write, 0
        for key, value in getattr(job, _METHODS[call.role])(lines.read(read), self._step):
            size += put(write(key, value) + b"\n")
            if size >= BLOCK:
                yield _emptied(output)
                size = 0
        yield output.getvalue()


class _Lines:
    """A script's input, and how far it has read."""

    def __init__(self, blocks: Blocks, call: Call, numbered: bool) -> None:
        self._blocks, self._call, self._numbered = blocks, call, numbered
        self._lines: list[bytes] = []
        self._unread = iter(self._lines)

    def read(self, parse: Callable[[bytes], Any]) -> Iterator[Any]:
        return map(parse, chain.from_iterable(self._each_block()))

    def _each_block(self) -> Iterator[Iterator[bytes]]:
        for block in self._blocks:
            self._lines = block.splitlines()
            self._unread = iter(self._lines)
            self._call.pulse.advance()
            yield self._unread
        self._lines = []

    def place(self) -> str:
        if not self._lines:
            return self._call.pulse.place
        index = len(self._lines) - length_hint(self._unread) - 1
        if self._call.role != "mapper":  # to find a key's end, it may have read the next
            key = self._lines[index].partition(b"\t")[0].decode(errors="replace")
            return f"{key_place(key)} or the one before"
        return (self._numbered and self._call.place(index)) or self._call.pulse.place


class _Heard(io.RawIOBase):
    def __init__(self, call: Call) -> None:
        self._call = call

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._call.hear(bytes(data))
        return len(data)


def _as_text(stream: Any) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, "utf-8", "surrogateescape", write_through=True)


def _emptied(output: io.BytesIO) -> bytes:
    data = output.getvalue()
    output.seek(0)
    output.truncate()
    return data


def _faster(read: Any, write: Any) -> tuple[Any, Any]:
    """The default protocol, with short cuts for the strings and integers that most jobs pass."""
    if _is_standard(read):
        read.__self__._loads = _quick_loads(read.__self__._loads)
    if not _is_standard(write):
        return read, write

    def quick_write(key: Any, value: Any) -> Any:
        if type(key) is str and type(value) is int:
            return f"{encode_basestring_ascii(key)}\t{value}".encode()
        return write(key, value)

    return read, quick_write


def _is_standard(method: Any) -> bool:
    return type(getattr(method, "__self__", None)) is StandardJSONProtocol


def _quick_loads(loads: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    return lambda text: _SMALL_INTS.get(text) or loads(text)


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    with unobserved():
        before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                with suppress(KeyError):  # `pop` would read it, and the cache would see that
                    del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _on_disk(path: str) -> Iterator[str]:
    if not is_remote(path):
        yield path
        return
    with tempfile.NamedTemporaryFile(suffix=f"-{os.path.basename(path)}") as copy:
        with storage_errors(path), storage_at(path).open(path) as file:
            shutil.copyfileobj(file, copy)
            copy.flush()
        yield copy.name
