"""What the contract promises of single features, through whole jobs."""

import json
import random

import pytest

from kreduce.program.model import Input, Output, Program, Source, Step
from kreduce.shuffle.file import read_pairs
from tests.command import output_lines
from tests.tasks.driver import Job, write_input

WORDS = """
import kreduce

def mapper(path, line):
    for word in line.split():
        yield word, 1

def reducer(word, counts):
    yield word, sum(counts)
"""
SORT = "total_order = True\ndef mapper(path, line): yield line, None"


def test_combiner_and_partitioner_run_once_a_distinct_key(tmp_path):
    write_input(tmp_path, ["a b a c"] * 500)
    code = f"""{WORDS}
def combiner(word, counts):
    kreduce.count("combined")
    return reducer(word, counts)

def partitioner(word, n):
    kreduce.count("placed")
    return "cba".index(word)
"""
    job = Job(tmp_path, code, reducers=3).run()
    assert output_lines(job.output) == ["c\t500", "b\t500", "a\t1000"]
    assert job.counters == {"combined": 3, "placed": 3}


@pytest.mark.parametrize("memory", [20_000, 1 << 30])
@pytest.mark.parametrize("by", ["True", "lambda value: -value[0]"])
def test_sort_values_orders_as_sorted_does(tmp_path, memory, by):
    numbers = random.Random(1).choices(range(50), k=600)
    write_input(tmp_path, [f"{n} {i}" for i, n in enumerate(numbers)])
    code = f"""
        sort_values = {by}
        def mapper(path, line): yield "k", [int(n) for n in line.split()]
        def reducer(key, values): yield None, list(values)
    """
    [line] = output_lines(Job(tmp_path, code, memory=memory).run().output)
    values = [[n, i] for i, n in enumerate(numbers)]
    assert json.loads(line) == sorted(values, key=None if by == "True" else lambda v: -v[0])


@pytest.mark.parametrize("step_before", [False, True])
def test_total_order_makes_even_parts_of_sorted_input(tmp_path, step_before):
    lines = [f"{n:060}" for n in range(40_000)]
    write_input(tmp_path, lines)
    chained = """
        from kreduce import Step
        steps = [Step(lambda path, line: [(line, None)]), Step(total_order=True)]
    """
    code = chained if step_before else SORT
    job = Job(tmp_path, code, reducers=4, input={"splitSize": "1Gi"}).run()
    assert output_lines(job.output) == lines
    sizes = [len(part.read_text().split()) for part in job.output.glob("part-*")]
    assert len(sizes) == 4
    assert max(sizes) < 13_000


def test_a_plain_sort_keeps_the_spelling_of_each_key(tmp_path):
    write_input(tmp_path, ["2", "1.0", "true", "1", "null", "0.5"])
    code = "total_order = True\ndef mapper(path, value): yield value, 'x'"
    job = Job(tmp_path, code, input={"format": "jsonl"}, reducers=2).run()
    assert output_lines(job.output) == ["x", "0.5\tx", "1.0\tx", "true\tx", "1\tx", "2\tx"]


def test_a_round_sees_the_counters_of_the_one_before(tmp_path):
    write_input(tmp_path, ["40"])
    code = """
        import kreduce
        def halve(key, n):
            kreduce.count("left", n // 2)
            yield [*key, kreduce.counters["left"]], n // 2
        steps = [
            kreduce.Step(lambda path, line: [([], int(line))]),
            kreduce.Repeat(kreduce.Step(halve), until=lambda counters: counters["left"] < 6),
        ]
    """
    assert output_lines(Job(tmp_path, code).run().output) == ["[0,20,10]\t5"]


@pytest.mark.parametrize("memory", [20_000, 1 << 30])
def test_front_ends_get_all_groups_of_a_task(tmp_path, memory, monkeypatch):
    def sum_all(groups):
        yield from reversed([(word.lower(), sum(counts)) for word, counts in groups])

    mappers = [lambda _, line: [(word, 1) for word in line.split()]]
    step = Step("1", [Source(Input())], mappers, combine_task=sum_all, reduce_task=sum_all)
    program = Program([step], [Output(Source(step))])
    monkeypatch.setattr("kreduce.worker.front_ends.program_of", lambda _: program)
    write_input(tmp_path, ["a B A c"] * 300)
    job = Job(tmp_path, WORDS, memory=memory, reducers=1).run()
    assert output_lines(job.output) == ["c\t300", "b\t300", "a\t600"]


def test_tasks_with_nothing_to_write_make_no_file(tmp_path):
    write_input(tmp_path, [" "] * 9)
    job = Job(tmp_path, WORDS, input={"splitSize": 2}, storage={"keep": True}).run()
    assert [result.empty for result in job.results["map-1"]] == [True] * 9
    assert sum(result.bytes_read for result in job.results["map-1"]) == 18
    assert not (job.scratch / "map-1").exists()
    assert output_lines(job.output) == []


def test_a_kept_file_can_be_read_back(tmp_path):
    write_input(tmp_path, ["b a b"])
    code = f"{WORDS}\ndef partitioner(word, n): return 2 * (word == 'a')"
    job = Job(tmp_path, code, reducers=3, storage={"keep": True}).run()
    [file] = (job.scratch / "map-1").iterdir()
    assert list(read_pairs(str(file))) == [(0, "b", 1), (0, "b", 1), (2, "a", 1)]


@pytest.mark.parametrize("keep", [False, True])
def test_stages_that_nothing_needs_are_removed_unless_kept(tmp_path, keep):
    write_input(tmp_path, ["a"])
    code = "import kreduce\nsteps = [kreduce.Step()] * 3 + [kreduce.Step(), kreduce.Step()]"
    job, seen = Job(tmp_path, code, storage={"keep": keep}), {}
    job.after = lambda stage: seen.update({stage: (job.scratch / "map-1").exists()})
    job.run()
    assert (seen["map-3"], seen["map-4"]) == (True, keep)


def test_progress_grows_with_each_record_and_key(tmp_path):
    write_input(tmp_path, [f"w{n}" for n in range(1000)])
    job, progress = Job(tmp_path, WORDS), {}
    job.after = lambda stage: progress.update({stage: (job.pulse.progress[0], job.pulse.place)})
    job.run()
    assert progress["map-1"][0] >= progress["plan"][0] + 1000
    assert progress["reduce-1"][0] >= progress["map-1"][0] + 1000
    assert progress["map-1"][1] == "in/00000.txt"


def test_sampling_counts_nothing(tmp_path):
    write_input(tmp_path, "cab")
    code = "import kreduce\ntotal_order = True\ndef mapper(p, line): yield line, kreduce.count('n')"
    assert Job(tmp_path, code, reducers=2).run().counters == {"n": 3}
