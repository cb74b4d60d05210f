"""The measure `clean`: the app against datatrove, on a corpus with planted near copies."""

import json
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import inputs
from bench.entrants import Entrant, Measure
from bench.launch import KREDUCE, PEERS, run_isolated
from bench.outputs import OutputError, read_lines

DOCUMENTS, WORDS, FILES = 20_000, 300, 8
EVERY = 5  # the last of so many documents is a near copy of an earlier one


def documents(count: float) -> Iterator[bytes]:
    """Each is made of snippets from the books. Its id begins with the number of its original."""
    chance = random.Random(1)
    words = [word for text in inputs.book_texts() for word in text.decode("utf-8-sig").split()]
    made: list[tuple[int, list[str]]] = []
    for number in range(int(count)):
        if number % EVERY == EVERY - 1:
            original, text = chance.choice(made)
            at = chance.randrange(WORDS)
            made.append((original, [*text[:at], "changed", *text[at + 1 :]]))
        else:
            starts = chance.sample(range(len(words) - 10), WORDS // 10)
            made.append((number, [word for at in starts for word in words[at : at + 10]]))
    lines = [
        json.dumps({"id": f"{original}-{number}", "text": " ".join(text)}) + "\n"
        for number, (original, text) in enumerate(made)
    ]
    return ("".join(lines[first::FILES]).encode() for first in range(FILES))


def clean(scale: float) -> Measure:
    count = max(100, int(DOCUMENTS * scale))
    source = inputs.folder(documents, count)
    ours: list[str | Path] = [KREDUCE, "run", "clean", source, "-o", "out"]
    theirs: list[str | Path] = [PEERS / "bin" / "python", "-m", "bench.peers", "datatrove"]
    theirs += ["clean", source, "out"]
    entrants = [
        Entrant("kreduce", partial(run_isolated, ours)),
        Entrant("datatrove", partial(run_isolated, theirs), is_peer=True),
    ]
    return Measure(entrants, partial(_originals_kept, count))


def _originals_kept(count: int, out: Path) -> str:
    """Which of a text's copies is kept may differ."""
    ids = [json.loads(line)["id"] for lines in read_lines(out / "kept") for line in lines]
    originals, copies = len({id.partition("-")[0] for id in ids}), count // EVERY
    if lost := count - copies - originals:
        raise OutputError(f"{lost} texts were dropped with all their copies")
    if (missed := len(ids) - originals) > 0.01 * copies:
        raise OutputError(f"{missed} of {copies} copies were not found")
    return f"{originals} texts"
