"""Asks the service of bench/service.py for each line, with many calls under way."""

from functools import cache

import aiohttp

PORT = 8000  # of a network that has nothing else
mapper_concurrency = 200


@cache
def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def ask(line: str) -> str:
    async with session().get(f"http://127.0.0.1:{PORT}/{line}") as response:
        return await response.text()


async def mapper(path: str, line: str) -> list[tuple[str, None]]:
    return [(await ask(line), None)]
