"""Labels each row of a table with a chat model, behind an endpoint in the style of OpenAI's.

Parameters: `url`, such as http://vllm:8000/v1; `model`; `labels`, with commas between them;
`column` (text); `into` (label). The key is the variable OPENAI_API_KEY. A row gains the column
`into`, which is null if it has no text, or if the model's answer is none of the labels.
"""

import asyncio
import os
import sys
from functools import cache
from typing import Any

import aiohttp
import pyarrow as pa

import kreduce
from kreduce import Input, Output, Step

URL, MODEL = kreduce.params["url"].rstrip("/"), kreduce.params["model"]
LABELS = [label.strip() for label in kreduce.params["labels"].split(",")]
COLUMN, INTO = kreduce.params.get("column", "text"), kreduce.params.get("into", "label")
TASK = f"Classify the user's text. Answer with one of these labels alone: {', '.join(LABELS)}."


@cache
def session() -> aiohttp.ClientSession:
    """One for each process, so that its calls share connections."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {key}"} if key else {},
        connector=aiohttp.TCPConnector(limit=0),  # the step's concurrency is the limit
        timeout=aiohttp.ClientTimeout(total=120),
    )


async def ask(text: str) -> str:
    """An error is raised, so that the step's `retries` and `rate` apply to the next try."""
    messages = [{"role": "system", "content": TASK}, {"role": "user", "content": text}]
    request = {"model": MODEL, "messages": messages, "temperature": 0}
    async with session().post(f"{URL}/chat/completions", json=request) as response:
        if response.ok:
            return (await response.json())["choices"][0]["message"]["content"] or ""
        problem = f"the endpoint answered {response.status}: {await response.text():.300}"
    if response.status < 500 and response.status not in (408, 409, 429):
        sys.exit(problem)  # which is not tried again, since the request itself is wrong
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        await asyncio.sleep(min(int(seconds), 60))
    raise RuntimeError(problem)


def bare(answer: str) -> str:
    return answer.strip(" \n.*\"'`").casefold()


async def label(path: str, row: dict[str, Any]) -> list[tuple[None, dict[str, Any]]]:
    if INTO in row:
        sys.exit(f"the input has a column {INTO!r}: name another with --param into=NAME")
    found, text = None, (row[COLUMN] or "").strip()
    if text:
        answer = bare(await ask(text))
        found = next((each for each in LABELS if bare(each) == answer), None)
    kreduce.count(f"labelled {found}" if found else "other answers" if text else "no text")
    return [(None, row | {INTO: found})]


rows = Input(format="rows", schema=pa.schema({COLUMN: pa.string()}))
labelled = Step(label, source=rows, name="label", concurrency=32, rate="500/min", retries=6)
outputs = [Output(labelled, format="jsonl")]
