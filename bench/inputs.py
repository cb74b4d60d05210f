"""The seeded inputs. Each is made once for a scale, in a folder outside the checkout."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np

from tests.books import BOOKS

CACHE = Path.home() / ".cache" / "kreduce-bench"
DATA = Path(os.environ.get("KREDUCE_BENCH_DATA") or CACHE / "data").absolute()
FILES = 16
TASK_BYTES = 16


class MissingInputError(Exception):
    pass


def words(scale: float) -> Iterator[bytes]:
    """256 MB of text: a Zipf law over 500,000 words, twelve words a line."""
    rng = np.random.default_rng(1)
    size = 500_000
    lengths = np.minimum(2 + np.log2(np.arange(2, size + 2)) / 2.5 + rng.random(size) * 3, 12)
    letters = rng.integers(97, 123, (size, 12), dtype=np.uint8)
    spelled = [bytes(row[: int(n)]) for row, n in zip(letters, lengths, strict=True)]
    vocabulary = np.array(spelled, dtype=object)
    weights = np.arange(1, size + 1) ** -1.05
    weights /= weights.sum()
    line_bytes = 12 * float((weights * (lengths.astype(int) + 1)).sum())
    for _ in range(FILES):
        rows = rng.choice(vocabulary, (int(scale * 256e6 / FILES / line_bytes), 12), p=weights)
        yield b"".join(b" ".join(row) + b"\n" for row in rows.tolist())


def words_file(scale: float) -> Iterator[bytes]:
    """The same in one file."""
    yield b"".join(words(scale))


def median(scale: float) -> Iterator[bytes]:
    """10 million `user,number` lines over 200,000 users."""
    rng, count = np.random.default_rng(2), int(scale * 10e6 / FILES)
    for _ in range(FILES):
        users, numbers = rng.integers(0, 200_000, count), rng.integers(0, 1_000_000, count)
        rows = zip(users.tolist(), numbers.tolist(), strict=True)
        yield b"".join(b"user%06d,%d\n" % row for row in rows)


def sort(scale: float) -> Iterator[bytes]:
    """5 million 100-byte lines with 10-byte keys, as in the MapReduce paper's sort."""
    rng = np.random.default_rng(3)
    for _ in range(FILES):
        rows = rng.integers(97, 123, (int(scale * 5e6 / FILES), 100), dtype=np.uint8)
        rows[:, 10], rows[:, 99] = ord("\t"), ord("\n")
        yield rows.tobytes()


def clicks(scale: float) -> Iterator[bytes]:
    """2 million `page,country,ms,size` lines over 5,000 pages and 20 countries."""
    rng, count = np.random.default_rng(4), int(scale * 2e6 / FILES)
    for _ in range(FILES):
        pages = (5000 * rng.random(count) ** 3).astype(int)
        countries = 65 + (20 * rng.random(count) ** 2).astype(int)
        times, sizes = rng.integers(1, 3000, count), rng.integers(200, 500_000, count)
        rows = np.column_stack([pages, countries, times, sizes]).tolist()
        yield b"".join(b"/catalogue/item-%04d,X%c,%d,%d\n" % tuple(row) for row in rows)


def book_texts() -> list[bytes]:
    texts = [path.read_bytes() for path in sorted(BOOKS.glob("pg-*.txt"))]
    if not texts:
        raise MissingInputError(f"no books in {BOOKS}: set KREDUCE_BOOKS to a folder of pg-*.txt")
    return texts


def books(scale: float) -> Iterator[bytes]:
    """80 MB of real books, repeated."""
    lines = cycle([line for text in book_texts() for line in text.splitlines()])
    for _ in range(FILES):
        file = bytearray()
        while len(file) < scale * 80e6 / FILES:
            file += next(lines) + b"\n"
        yield bytes(file)


def keys(scale: float) -> Iterator[bytes]:
    """5 million `key TAB 1` lines, no two keys alike, in no order."""
    count = int(scale * 5e6 / FILES)
    for n in range(FILES):
        # Multiplying by an odd number permutes the 40-bit numbers.
        numbers = np.arange(n * count, (n + 1) * count, dtype=np.uint64) * np.uint64(0x9E3779B97F)
        rows = np.full((count, 13), ord("\t"), dtype=np.uint8)
        for digit in range(10):
            rows[:, digit] = (numbers >> np.uint64(36 - 4 * digit)) % 16 + ord("a")
        rows[:, 11], rows[:, 12] = ord("1"), ord("\n")
        yield rows.tobytes()


def values(scale: float) -> Iterator[bytes]:
    """5 million `k TAB number` lines: one key."""
    rng = np.random.default_rng(5)
    for _ in range(FILES):
        rows = rng.integers(ord("1"), ord("9") + 1, (int(scale * 5e6 / FILES), 9), dtype=np.uint8)
        rows[:, 0], rows[:, 1], rows[:, 8] = ord("k"), ord("\t"), ord("\n")
        yield rows.tobytes()


def tasks(count: float) -> Iterator[bytes]:
    """One file, with a line for each task."""
    yield (b"x" * (TASK_BYTES - 1) + b"\n") * int(count)


def numbers(count: float) -> Iterator[bytes]:
    yield b"".join(b"%d\n" % n for n in range(int(count)))


def folder(make: Callable[[float], Iterator[bytes]], scale: float) -> Path:
    target = DATA / (make.__name__ + ("" if scale == 1 else f"-x{scale:g}"))
    if not target.exists():
        with whole_or_missing(target) as files:
            for n, content in enumerate(make(scale)):
                (files / f"{n:02}.txt").write_bytes(content)
    return target


@contextmanager
def whole_or_missing(target: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `target`."""
    DATA.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as draft:
        files = Path(draft, "files")
        files.mkdir()
        yield files
        files.rename(target)
