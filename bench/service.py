"""Runs a command beside a slow service on loopback: python -m bench.service SECONDS COMMAND...

The service answers /TEXT with TEXT, and at the end writes when each call came, into `arrivals`.
"""

import asyncio
import sys
import time
from pathlib import Path

from aiohttp import web

from bench.jobs.ask import PORT


async def main(seconds: float, command: list[str]) -> int:
    arrivals: list[float] = []

    async def answer(request: web.BaseRequest) -> web.Response:
        arrivals.append(time.time())
        await asyncio.sleep(seconds)
        return web.Response(text=request.path[1:])

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", PORT, backlog=4096).start()
    status = await (await asyncio.create_subprocess_exec(*command)).wait()
    Path("arrivals").write_text("".join(f"{each}\n" for each in arrivals))
    await runner.cleanup()
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(main(float(sys.argv[1]), sys.argv[2:])))
