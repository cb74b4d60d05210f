"""A command as a filter. One thread serves its three pipes, so none can hold up another."""

import errno
import os
import selectors
import shlex
import shutil
import signal
import subprocess
from collections.abc import Container, Iterator, Mapping
from typing import IO

from kreduce.hadoop.call import Call
from kreduce.hadoop.jobconf import invalid
from kreduce.hadoop.lines import BLOCK, Blocks, whole_lines
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason, TaskError
from kreduce.observer import unobserved

ACTIVITY = Activity.JOB_CODE
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_SHELL_WORDS = {"|", ">", ">>", "<", "&&", "||"}


def split_command(text: str, escapes: bool) -> list[str]:
    """Hadoop knows quotes, but a backslash is nothing special to it."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", "\\" if escapes else ""
    try:
        return list(words)
    except ValueError as error:
        raise invalid(f"the command `{text}` cannot be split into words: {error}") from None


class Command:
    """`good` holds the exit statuses that are no failure."""

    @unobserved()  # or each stage would depend on the scripts of all
    def __init__(
        self, words: list[str], environment: Mapping[str, str], good: Container[int] = (0,)
    ) -> None:
        if not words:
            raise invalid("a command is empty")
        self._shown = " ".join(shlex.join(words).split())[:200]
        self._words = words
        self._path = environment.get("PATH")
        self._good = good
        _check_script(_find(words[0], self._path), by_shell=False)
        if os.path.basename(words[0]) in _SHELLS and words[1:] and os.path.isfile(words[1]):
            _check_script(words[1], by_shell=True)

    def __call__(self, blocks: Blocks, call: Call) -> Blocks:
        with self._start({**os.environ, **call.environment}) as process:
            try:
                yield from whole_lines(_exchange(process, blocks, call))
                status = process.wait()
            finally:
                process.kill()
        call.hear_the_rest()
        if status not in self._good:
            how = f"exited with status {status}"
            if status < 0:
                how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
            errors = call.tail.decode(errors="replace").strip()
            last = f": {errors.splitlines()[-1].strip()[:200]}" if errors else ""
            message = f"the {call.role} `{self._shown}` {how}{last}"
            if _SHELL_WORDS.intersection(self._words):
                message += " (no shell reads a command: for | or >, write it as sh -c '...')"
            raise TaskError(Reason.JOB_ERROR, message, place=call.pulse.place, traceback=errors)

    def _start(self, environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        def start(words: list[str]) -> "subprocess.Popen[bytes]":
            pipe = subprocess.PIPE
            return subprocess.Popen(words, 0, None, pipe, pipe, pipe, env=environment)

        words = [_find(self._words[0], self._path), *self._words[1:]]
        try:
            return start(words)
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # a script without #!, which Java gives to the shell
                return start(["/bin/sh", *words])
            message = f"cannot start `{self._shown}`: {error.strerror}"
            raise TaskError(Reason.JOB_ERROR, message) from None


def _exchange(process: "subprocess.Popen[bytes]", blocks: Blocks, call: Call) -> Iterator[bytes]:
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin and stdout and stderr  # noqa: PT018
    os.set_blocking(stdin.fileno(), False)
    unsent = memoryview(b"")
    with selectors.PollSelector() as pipes:

        def close(pipe: IO[bytes]) -> None:
            pipes.unregister(pipe)
            pipe.close()

        pipes.register(stdin, selectors.EVENT_WRITE)
        pipes.register(stdout, selectors.EVENT_READ)
        pipes.register(stderr, selectors.EVENT_READ)
        while pipes.get_map():
            # What the command left running in the background may hold the other two for ever.
            over = stdout.closed and process.poll() is not None
            ready = [key.fileobj for key, _ in pipes.select(0 if over else 1)]
            if over and stderr not in ready:
                return
            if stdin in ready:
                unsent = unsent or memoryview(next(blocks, b""))
                try:
                    if unsent:
                        unsent = unsent[os.write(stdin.fileno(), unsent) :]
                        call.pulse.advance()
                    else:
                        close(stdin)
                except BrokenPipeError:  # it has read enough, and its status tells if that is bad
                    close(stdin)
            for pipe in (stderr, stdout):
                if pipe not in ready:
                    continue
                if not (data := os.read(pipe.fileno(), BLOCK)):
                    close(pipe)
                elif pipe is stderr:
                    call.hear(data)
                else:
                    call.pulse.advance()
                    yield data


def _find(program: str, path: str | None) -> str:
    """A program's path. As in Hadoop, the working folder comes first."""
    if found := shutil.which(os.path.abspath(program)) or shutil.which(program, path=path):
        return found
    problem = "is not executable" if os.path.isfile(program) else "is not found"
    raise invalid(
        f"the command {program} {problem}: ship a script with -file, -files or filesFrom and "
        "call it by its name alone, or use an image that has the program"
    )


def _check_script(path: str, by_shell: bool) -> None:
    if not os.access(path, os.R_OK):
        return
    with open(path, "rb") as file:
        first = file.readline(1000)
    name = os.path.basename(path)
    if first.endswith(b"\r\n") and b"\0" not in first:
        raise invalid(f"the script {name} has CRLF line ends: save it with LF, or run dos2unix")
    if first.startswith(b"\xef\xbb\xbf"):
        raise invalid(f"the script {name} starts with a byte order mark: save it without one")
    interpreter = os.fsdecode(first[2:]).split()[:1] if first.startswith(b"#!") else []
    if interpreter and not by_shell and not os.path.exists(interpreter[0]):
        raise invalid(
            f"the script {name} needs {interpreter[0]}, which is missing: "
            "change its first line, or use an image that has it"
        )
