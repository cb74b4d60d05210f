"""A task process, as its supervisor holds it. A crash in there costs one attempt."""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import ClassVar

from kreduce import observer
from kreduce.model import pulse
from kreduce.worker import frames


class TaskProcess:
    _open: ClassVar[set["TaskProcess"]] = set()

    @classmethod
    def kill_all(cls) -> None:
        """Takes no lock, so that a signal handler can call it."""
        for process in list(cls._open):
            process.kill()
            with contextlib.suppress(ChildProcessError):
                os.waitpid(process._child.pid, 0)

    def __init__(self, is_observed: bool) -> None:
        """`is_observed` preloads the library by which a cache learns what job code reads."""
        self.is_observed = is_observed
        requests, to_child = os.pipe()
        from_child, replies = os.pipe()
        self._output, printed = os.pipe()
        lifeline, self._lifeline = os.pipe()
        # A partitioner that calls hash() must get the same answer in every process.
        variables, inherited = {"PYTHONHASHSEED": "0", **os.environ}, []
        with tempfile.TemporaryFile() as page:
            if is_observed and os.path.exists(observer.LIBRARY):
                inherited.append(library := os.open(observer.LIBRARY, os.O_RDONLY))
                variables["LD_PRELOAD"] = observer.preloading(library)
            page.truncate(pulse.SIZE)
            self.pulse = pulse.Pulse(page.fileno())
            descriptors = requests, replies, page.fileno(), lifeline
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "kreduce.worker.child", *map(str, descriptors)],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                pass_fds=[*descriptors, *inherited],
                start_new_session=True,  # so that what job code starts can be killed with it
            )
        self._open.add(self)
        for descriptor in (requests, replies, printed, lifeline, *inherited):
            os.close(descriptor)
        os.set_blocking(self._output, False)
        self._requests = os.fdopen(to_child, "wb")
        self._replies = os.fdopen(from_child, "rb")
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._replies, selectors.EVENT_READ)
        self._selector.register(self._output, selectors.EVENT_READ)

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def send(self, message: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` tells of its death
            frames.send(self._requests, message)

    def receive(self, printed: Callable[[bytes], None]) -> bytes | None:
        """Passes on what the process prints until it replies. None if it died instead."""
        while True:
            ready = [key.fileobj for key, _ in self._selector.select(timeout=1)]
            # A process that it forked may hold the pipes open after its death.
            dead = self._replies not in ready and not self.alive
            if self._output in ready:
                if data := os.read(self._output, 1 << 20):
                    printed(data)
                else:
                    self._selector.unregister(self._output)
            if dead:
                return None
            if self._replies in ready:
                if (reply := frames.receive(self._replies)) is None:
                    # It is on its way out. To kill it now would hide its own exit status.
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        self._child.wait(1)
                return reply

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> int:
        """Ends the process, and returns its exit status."""
        self.kill()
        self._open.discard(self)
        self._selector.close()
        self._replies.close()
        os.close(self._output)
        os.close(self._lifeline)
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        return self._child.wait()
