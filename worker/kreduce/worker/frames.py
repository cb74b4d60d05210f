"""Messages over a pipe, each behind its length."""

from typing import IO


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(4) + message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes | None:
    """The next message, or None once the other side is gone."""
    header = pipe.read(4)
    message = pipe.read(size := int.from_bytes(header))
    return message if len(header) == 4 and len(message) == size else None
