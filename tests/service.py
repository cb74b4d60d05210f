"""A chat endpoint on loopback, in the style of OpenAI's, that notes each call."""

import asyncio
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web


class Call(NamedTuple):
    at: float
    text: str
    key: str


@contextmanager
def serving(answer):
    """Yields the URL and the calls. `await answer(text, nth try)` gives a text or a response."""
    calls, tries, loop = [], {}, asyncio.new_event_loop()

    async def complete(request):
        at, text = time.monotonic(), (await request.json())["messages"][-1]["content"]
        calls.append(Call(at, text, request.headers.get("Authorization", "")))
        tries[text] = tries.get(text, 0) + 1
        if isinstance(given := await answer(text, tries[text]), web.Response):
            return given
        return web.json_response({"choices": [{"message": {"content": given}}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1", calls
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
