"""Messages over a byte stream. Both ends ping, so silence means that the other one is gone."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Queue
from typing import TypeVar

import msgspec

from kreduce.transfer.messages import AnyMessage, Done, Failed, Message, Ping, TransferError

SILENCE_SECONDS = 60
CHUNK = 256 << 10
_PING_SECONDS = 10
_LARGEST_MESSAGE = 64 << 20
_Expected = TypeVar("_Expected", bound=Message)


class BrokenChannelError(TransferError):
    pass


class Channel:
    def __init__(
        self,
        read: Callable[[int], bytes],
        write: Callable[[bytes], object],
        lost: Callable[[], None] = lambda: None,
    ) -> None:
        """`read` gives up after SILENCE_SECONDS. `lost` is called from another thread."""
        self._read, self._write, self._lost = read, write, lost
        self._inbox: Queue[Message | None] = Queue(maxsize=16)
        self._writing = threading.Lock()
        self._failure: str | None = None
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._ping, daemon=True).start()

    def send(self, message: Message) -> None:
        if self._failure:
            raise TransferError(self._failure)
        data = msgspec.msgpack.encode(message)
        try:
            with self._writing:
                self._write(len(data).to_bytes(4) + data)
        except OSError as error:
            raise BrokenChannelError("the connection broke") from error

    def receive(self) -> Message:
        message = self._inbox.get()
        if message is None:
            self._inbox.put(None)
            raise BrokenChannelError("the connection broke")
        if isinstance(message, Failed):
            raise TransferError(message.message)
        return message

    def expect(self, kind: type[_Expected]) -> _Expected:
        return checked(self.receive(), kind)

    def until_done(self) -> Iterator[Message]:
        while not isinstance(message := self.receive(), Done):
            yield message

    def each(self, kind: type[_Expected]) -> Iterator[_Expected]:
        """The messages up to Done, all of which must be of this kind."""
        return (checked(message, kind) for message in self.until_done())

    def _listen(self) -> None:
        decoder = msgspec.msgpack.Decoder(AnyMessage)
        with suppress(OSError, EOFError, msgspec.DecodeError):
            while (size := int.from_bytes(self._exactly(4))) <= _LARGEST_MESSAGE:
                message = decoder.decode(self._exactly(size))
                if isinstance(message, Failed):
                    self._failure = message.message  # so that a sender stops at once
                if not isinstance(message, Ping):
                    self._inbox.put(message)
        self._lost()
        self._inbox.put(None)

    def _exactly(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := self._read(size - len(data))):
                raise EOFError
            data += more
        return data

    def _ping(self) -> None:
        with suppress(TransferError):
            while True:
                time.sleep(_PING_SECONDS)
                self.send(Ping())


def checked(message: Message, kind: type[_Expected]) -> _Expected:
    if not isinstance(message, kind):
        raise TransferError(f"expected {kind.__name__}, but got {type(message).__name__}")
    return message
