"""One run of a mapper, combiner or reducer: what it is told, and what it says on standard error."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from kreduce.api import task_state
from kreduce.hadoop.lines import BLOCK, Blocks
from kreduce.model.pulse import Pulse

_TAIL = 4000
_COUNTER = re.compile(r"counter:\s*([^,]*),([^,]*),([-+]?[0-9]{1,18})\s*")


@dataclass
class Call:
    role: str
    environment: dict[str, str]
    pulse: Pulse
    reporter: bytes  # what a line for Hadoop starts with
    place: Callable[[int], str] = lambda _: ""  # of a line in the block of input last read
    tail: bytes = b""  # the end of standard error
    _unfinished: bytes = field(default=b"", init=False)

    def hear(self, data: bytes) -> None:
        """Takes a piece of standard error. As in Hadoop, any of it counts as progress."""
        self.pulse.advance()
        lines = (self._unfinished + data).splitlines(keepends=True)
        whole = not lines or lines[-1].endswith((b"\n", b"\r")) or len(lines[-1]) > BLOCK
        self._unfinished = b"" if whole else lines.pop()
        if logged := b"".join([line for line in lines if not self._counts(line)]):
            self.tail = (self.tail + logged)[-_TAIL:]
            if log := sys.__stderr__:  # sys.stderr may lead back here
                log.buffer.write(logged)
                log.flush()

    def hear_the_rest(self) -> None:
        if self._unfinished:
            self.hear(b"\n")

    def _counts(self, line: bytes) -> bool:
        if not line.startswith(self.reporter):
            return False
        found = _COUNTER.fullmatch(line[len(self.reporter) :].decode(errors="replace"))
        if found:
            group = "_kreduce" if found[1] == "kreduce" else found[1]  # that name is reserved
            task_state.count(f"{group}.{found[2]}", int(found[3]))
        return bool(found)


Filter = Callable[[Blocks, Call], Blocks]
