"""The job `ask`, with as many calls under way as kreduce has, in one process."""

import asyncio
from functools import cache
from pathlib import Path
from typing import Any

from bench.jobs.ask import ask, mapper_concurrency, session


def _write(out: str, lines: list[str]) -> None:
    Path(out).mkdir()
    Path(out, "part-0").write_text("".join(f"{line}\n" for line in lines))


def asyncio_script(job: str, source: str, out: str) -> None:
    lines, answers = iter(Path(source, "00.txt").read_text().splitlines()), []

    async def work() -> None:
        for line in lines:
            answers.append(await ask(line))

    async def main() -> None:
        async with session():
            await asyncio.gather(*(work() for _ in range(mapper_concurrency)))

    asyncio.run(main())
    _write(out, answers)


@cache
def _room() -> asyncio.Semaphore:
    return asyncio.Semaphore(mapper_concurrency)


async def _ask_in_turn(line: str) -> str:
    """Ray Data and Daft would begin the calls of whole batches at once."""
    async with _room():
        return await ask(line)


def ray_data(job: str, source: str, out: str) -> None:
    import ray

    class Ask:
        async def __call__(self, batch: Any) -> Any:
            return {"text": await asyncio.gather(*map(_ask_in_turn, batch["text"]))}

    one_actor = ray.data.ActorPoolStrategy(size=1)
    rows = ray.data.read_text(source).map_batches(Ask, batch_size=1000, compute=one_actor)
    _write(out, [row["text"] for row in rows.take_all()])


def daft(job: str, source: str, out: str) -> None:
    import daft

    rows = daft.read_text(f"{source}/*.txt").select(daft.func(_ask_in_turn)(daft.col("text")))
    _write(out, rows.to_pydict()["text"])
