"""When a task hands its rest over, and what becomes of the records. All runs in this process."""

import pytest

from tests.command import output_lines
from tests.tasks.driver import Job, write_input

LINES = [f"{n:02}" for n in range(30)]


def maps(job):
    return len(job.results["map-1"])


@pytest.mark.parametrize("paused", [1, 500])
def test_one_pause_does_not_make_a_mapper_slow(tmp_path, paused):
    write_input(tmp_path, range(50_000))
    code = f"""
        import time

        def mapper(_, line):
            if line == "{paused}":
                time.sleep(0.2)
            yield line, None
    """
    assert maps(Job(tmp_path, code).run()) == 1


@pytest.mark.parametrize("setting", ["", "mapper_retries = 1", "mapper_concurrency = 2"])
def test_a_call_that_is_made_again_gets_the_record_unchanged(tmp_path, setting):
    write_input(tmp_path, [f'{{"text": "{line}"}}' for line in LINES[:5]])
    code = f"""
        import time
        {setting}
        input_format, failed = "jsonl", []

        def mapper(_, row):
            text = row.pop("text", "gone")
            time.sleep(0.1)
            if text == "03" and not failed:
                failed.append(text)
                raise ConnectionError
            yield text, None
    """
    assert output_lines(Job(tmp_path, code).run().output) == LINES[:5]


def test_a_task_with_a_record_that_cannot_be_pickled_does_all_itself(tmp_path):
    write_input(tmp_path, LINES)
    code = """
        import re, time

        def splitter(path, file):
            for line in file.read().decode().split():
                yield path, re.match("20", line) or line

        def mapper(_, record):
            time.sleep(0.1 if record in ("00", "01", "02", "03", "04") else 0)
            yield record if isinstance(record, str) else record[0], None
    """
    job = Job(tmp_path, code).run()
    assert (output_lines(job.output), maps(job)) == (LINES, 1)


def test_a_background_task_that_a_call_has_started_counts_on(tmp_path):
    write_input(tmp_path, LINES)
    code = """
        import asyncio, kreduce
        mapper_concurrency, queue, servers = 2, asyncio.Queue(), []

        async def serve():
            while True:
                answer = await queue.get()
                kreduce.count("served")
                answer.set_result(None)

        async def mapper(_, line):
            servers[:] = servers or [asyncio.create_task(serve())]
            queue.put_nowait(answer := asyncio.Future())
            yield line, await answer
    """
    assert Job(tmp_path, code).run().counters == {"served": 30}


def test_answers_that_wait_for_a_slow_call_do_not_fill_the_memory(tmp_path):
    write_input(tmp_path, range(200))
    code = """
        import asyncio, kreduce
        mapper_concurrency, begun = 16, []

        async def mapper(_, line):
            begun.append(line)
            if line == "0":
                seen = 0
                while seen < len(begun):
                    seen = len(begun)
                    for _ in range(50):
                        await asyncio.sleep(0)
                kreduce.count("begun meanwhile", seen)
            yield 0, bytes(2 << 20)

        def reducer(key, values):
            return ()
    """
    job = Job(tmp_path, code, memory=256 << 20, limit=64).run()
    assert 16 <= job.counters["begun meanwhile"] <= 32
