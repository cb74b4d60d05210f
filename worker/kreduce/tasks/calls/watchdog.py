"""Interrupts a call that takes far longer than the others, so that it holds none of them up."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.tasks.calls.call import Call
from kreduce.tasks.calls.pace import Pace

_SIGNAL = signal.SIGUSR2  # and not SIGALRM, with which job code sets its own timeouts


class Stuck(BaseException):
    """Raised in job code, whose `except Exception` must not take it."""


class Watchdog:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._since: float | None = None  # when the present call began
        self._has_interrupted = False
        self._closed: threading.Event | None = None

    @contextmanager
    def watching(self, call: Call) -> Iterator[None]:
        if not self._closed and self._pace.is_slow and self._pace.may_hand_over:
            self._start()
        self._since = None if call.was_stuck else time.monotonic()
        self._has_interrupted = False
        try:
            yield
        finally:
            self._since = None
            if self._has_interrupted:  # what job code has made of that counts for nothing
                raise Stuck

    def close(self) -> None:
        if self._closed:
            self._closed.set()

    def _start(self) -> None:
        self._closed = closed = threading.Event()
        handler = signal.getsignal(_SIGNAL)
        is_free = handler is signal.SIG_DFL or isinstance(getattr(handler, "__self__", 0), Watchdog)
        if is_free and threading.current_thread() is threading.main_thread():
            signal.signal(_SIGNAL, self._interrupt)
            threading.Thread(target=self._watch, args=(closed,), daemon=True).start()

    def _is_stuck(self) -> bool:
        since = self._since
        return since is not None and self._pace.is_stuck(time.monotonic() - since)

    def _watch(self, closed: threading.Event) -> None:
        while not closed.wait(0.5):
            if self._is_stuck() and signal.getsignal(_SIGNAL) == self._interrupt:
                signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)

    def _interrupt(self, *_: object) -> None:
        if self._is_stuck():  # the call may have ended since the signal was sent
            self._since, self._has_interrupted = None, True
            raise Stuck
