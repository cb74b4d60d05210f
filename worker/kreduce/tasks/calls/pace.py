"""Measures a mapper's calls, and decides when its task had better hand the rest over."""

import math
import time
from collections import Counter, deque

from kreduce.model.work import Map, Reduce, Sample
from kreduce.program.model import Function
from kreduce.protocol.coordinator_pb2 import IF_STUCK, NEVER
from kreduce.tasks.context import TaskContext

NOTICED = 0.01  # seconds of a call that is worth measuring
SLOW = 0.08  # a little under the 0.1 s that is promised
_MOST_SECONDS = 30.0  # of a task: what a lost worker repeats
_PIECE_SECONDS, _LEAST_PIECE_SECONDS = 20.0, 1.0
_TRIAL_SECONDS = 5.0  # for measuring a long task, and for a sample
_STUCK_SECONDS, _STUCK_CALLS = 10.0, 5  # the latter times the longest of the recent ones
_RECENT, _TELLING = 16, 3  # slow calls that are remembered; those that show more than a pause
_LOADING_SECONDS = 2.0  # a first call that is shorter may only have imported a library
BYTES_A_SECOND = 20e6  # a mapper that is faster than this gains nothing by storing its records

# By mapper. A process's first calls may load a model, and say little about the others.
_calls_in_process = Counter[int]()


class Pace:
    def __init__(
        self, context: TaskContext, mapper: Function, concurrency: int, inherited: float
    ) -> None:
        self.concurrency = concurrency
        self._context, self._pulse, self._mapper = context, context.pulse, id(mapper)
        self._inherited = inherited
        self._began = time.monotonic()
        self._calls = self._calls_at_last_slow = 0
        self._recent: deque[tuple[int, float]] = deque(maxlen=_RECENT)  # calls before; seconds
        self._is_measured = False  # by a call that was not among the process's first
        self.is_throttled = False  # whether the last call had to wait for the rate
        # Such a job's functions may carry state from one record to the next.
        is_hadoop = context.program.begin_task is not None
        # A loop gathers its tagged pairs by the numbers of the planned tasks.
        is_whole = is_hadoop or context.step.rounds or not isinstance(context.work, Map | Reduce)
        self.may_hand_over = not is_whole and context.task.most_pieces > 1
        self._tell_of_backups()

    @property
    def seconds_a_call(self) -> float:
        """Of late. Fast calls between the slow ones count too."""
        if not self._recent:
            return self._inherited
        return sum(seconds for _, seconds in self._recent) / (self._calls - self._recent[0][0])

    @property
    def is_slow(self) -> bool:
        return self.seconds_a_call >= SLOW or bool(self._pulse.rate[0])

    @property
    def _is_sure(self) -> bool:
        return self._is_measured and (len(self._recent) >= _TELLING or bool(self._pulse.rate[0]))

    def note(self, seconds: float, calls: int = 1, size: int = 0) -> None:
        """The last of so many calls took that long, for a record of that size."""
        self._calls += calls
        _calls_in_process[self._mapper] += calls
        if not self._is_measured and _calls_in_process[self._mapper] > self.concurrency:
            self._is_measured, self._inherited = True, 0.0
            self._recent.clear()
            self._calls_at_last_slow = self._calls - calls
        if seconds >= max(NOTICED, size / BYTES_A_SECOND):
            self._recent.append((self._calls_at_last_slow, seconds))
            self._calls_at_last_slow = self._calls
        is_telling = self._is_measured or self._inherited or seconds > _LOADING_SECONDS
        self._context.report.has_slow_calls = bool(is_telling) and self.is_slow
        self._tell_of_backups()

    def _tell_of_backups(self) -> None:
        if self.concurrency > 1 or self._context.step.retries or self.is_slow:
            self._pulse.backup[0] = max(self._pulse.backup[0], IF_STUCK)

    def note_backup(self) -> None:
        """A call that is being made for the second time gets no third."""
        self._pulse.backup[0] = NEVER

    def is_stuck(self, seconds: float) -> bool:
        """Whether a call that has taken so long should be set apart, and made again."""
        usual = max((each for _, each in self._recent.copy()), default=self._inherited)
        is_wanted = self._context.settings.spec.backup_tasks and not self._pulse.rate[0]
        can_tell = self.may_hand_over and usual and _calls_in_process[self._mapper]
        is_late = seconds > max(_STUCK_SECONDS, _STUCK_CALLS * usual)
        return bool(is_wanted and can_tell and is_late and self._pulse.spare[0])

    def wants_to_stop(self) -> bool:
        if not (self._calls and (self.seconds_a_call >= NOTICED or self._pulse.rate[0])):
            return False
        age, spare, calls = time.monotonic() - self._began, self._pulse.spare[0], self._calls_left()
        if isinstance(self._context.work, Sample):  # any key ranges give the right order
            return age > _TRIAL_SECONDS
        if not self.may_hand_over:
            return False
        if self._pulse.wind_down[0]:
            return True
        left = calls * self._seconds_a_record(self._pulse.rate_share[0])
        can_be_helped = spare and not self.is_throttled and left > 2 * _LEAST_PIECE_SECONDS
        if not self._is_sure:
            are_few = can_be_helped and calls <= 4 * (spare + 1)
            return bool(self.is_slow and (are_few or (self._is_measured and age > _MOST_SECONDS)))
        is_long = age > _TRIAL_SECONDS and left > _MOST_SECONDS
        return bool(is_long or (self.is_slow and (can_be_helped or age > _MOST_SECONDS)))

    def count_pieces(self, calls: int) -> int:
        """For so many calls: enough for all who can help, each of about _PIECE_SECONDS."""
        task, helpers = self._context.task, self._pulse.spare[0] + 1
        seconds = calls * self._seconds_a_record(self._pulse.rate[0] / max(1, task.capacity))
        waves = math.ceil(seconds / helpers / _PIECE_SECONDS) if self._is_sure else 1
        most = math.ceil(calls / self.concurrency), int(seconds / _LEAST_PIECE_SECONDS)
        return max(1, min(helpers * waves, *most, task.most_pieces - 1))

    def _seconds_a_record(self, rate: float) -> float:
        return max(self.seconds_a_call / self.concurrency, 1 / rate if rate else 0)

    def _calls_left(self) -> float:
        if not (share := self._pulse.share):  # the task cannot tell
            return math.inf
        return self._calls * (1 - share) / share
