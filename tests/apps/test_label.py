"""`label`, against an endpoint that is slow, overloaded and at times broken."""

import asyncio
import json
from collections import Counter

from aiohttp import web

from tests.apps.test_apps import MANIFESTS
from tests.command import kreduce, output_lines
from tests.service import serving

ANSWERS = {"Praise.": "praise", " **complaint**\n": "complaint", "I cannot tell": None}


def run(folder, url, texts, *flags, **options):
    (folder / "documents").mkdir(exist_ok=True)
    lines = (json.dumps({"id": id, "text": text}) + "\n" for id, text in enumerate(texts))
    (folder / "documents" / "a.jsonl").write_text("".join(lines))
    flags = "--param", f"url={url}", "--env", "OPENAI_API_KEY=sesame", *flags
    return kreduce("run", MANIFESTS / "label.yaml", *flags, cwd=folder, **options)


def test_each_document_gets_its_label_and_only_failed_calls_are_made_again(tmp_path):
    async def answer(text, nth):
        await asyncio.sleep(0.1)
        if nth == 1 and int(text) % 10 == 1:
            return web.Response(status=429, headers={"Retry-After": "1"})
        if nth == 1 and int(text) % 10 == 2:
            return web.Response(status=500)
        return list(ANSWERS)[int(text) % 3]

    with serving(answer) as (url, calls):
        done = run(tmp_path, url, [*map(str, range(60)), None])
    rows = list(map(json.loads, output_lines(tmp_path / "labelled")))
    assert [row["id"] for row in rows] == list(range(61))
    assert [row["label"] for row in rows] == [*ANSWERS.values()] * 20 + [None]
    assert Counter(call.text for call in calls) == {
        str(n): 1 + (n % 10 in (1, 2)) for n in range(60)
    }
    assert {call.key for call in calls} == {"Bearer sesame"}
    assert "labelled praise: 20" in done.stderr
    assert "(retry 1 of 6 follows)" in done.stderr
    assert "sesame" not in done.stderr


def test_a_wrong_key_is_not_tried_again(tmp_path):
    async def answer(text, nth):
        return web.Response(status=401, text="bad key")

    with serving(answer) as (url, calls):
        done = run(tmp_path, url, ["a"], "--max-attempts", 1, status=1)
    assert "the endpoint answered 401: bad key" in done.stderr
    assert len(calls) == 1
