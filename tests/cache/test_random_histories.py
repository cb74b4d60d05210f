"""Random edits, changes of input, kills and damage between runs of random graphs."""

import random
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kreduce.model.stages import split_run_name
from tests.cache.runs import KilledError, Run, cached_files, damage, run, write
from tests.graphs.drawn import read_tags
from tests.graphs.test_random_graphs import graphs
from tests.tasks.merging import GRIDS, merging

HEAD = """
import kreduce
from kreduce import Input, Output, Repeat, Step, to

def parse(key, value):
    return tuple(map(int, value.split())) if isinstance(value, str) else (key, value)

def add(key, values):
    yield key, sum(values)

def is_settled(counters):
    return counters["sum"] % 5 != 1
"""
STEP = """
def map_{n}(key, value):
    key, value = parse(key, value)
    kreduce.count("map {n}")
    if {has_map_tag} and value % 2:
        yield to("map", key, value)
    yield (key + {map_salt}) % 7, value

def salt_{n}():
    return {reduce_salt}

def reduce_{n}(key, *sources):
    total = sum(at * sum(values) for at, values in enumerate(sources, 2))
    value = (salt_{n}() + {side} + {asks} + total) % 997
    kreduce.count("sum", value)
    if {has_reduce_tag} and value % 2:
        yield to("reduce", key, value)
    yield key, value

s{n} = {made}
"""


def source_of(steps, outputs, salts):
    tags, text = read_tags(steps, outputs), HEAD

    def show(of):
        return (
            f"Input({of!r})" if isinstance(of, str) else f"s{of[0]}" + f"[{of[1]!r}]" * bool(of[1])
        )

    for n, step in enumerate(steps):
        sources = list(map(show, step["sources"]))
        own = sources[1:] if step["rounds"] else sources
        made = (
            f"Step([{', '.join(f'map_{n}' if name else 'None' for name in step['mappers'])}],"
            f" {f'reduce_{n}' if step['reduces'] else None},"
            f" combiner={'add' if step['combines'] and step['reduces'] else None},"
            f" total_order={step['total_order'] and step['reduces']}, reducers={step['reducers']},"
            f" source=[{', '.join(own)}] or None,"
            f" side={'dict(side=' + show(step['side']) + ')' if step['side'] else None})"
        )
        if step["rounds"]:
            rounds = "is_settled, 12" if step["until"] else f"None, {step['rounds']}"
            made = f"Repeat({made}, {rounds}, source={sources[0]})"
        side = "len" if isinstance(step["side"], str) else "(lambda d: sum(d.values()))"
        text += STEP.format(
            n=n,
            made=made,
            side=f"{side}(kreduce.side['side'])" if step["side"] else 0,
            asks=0 if step["asks"] is None else f"s{step['asks']}.counters['sum']",
            has_map_tag=(n, "map") in tags,
            has_reduce_tag=(n, "reduce") in tags,
            map_salt=salts[n, "map"],
            reduce_salt=salts[n, "reduce"],
        )
    written = (f"Output({show(each)}, 'o{at}')" for at, each in enumerate(outputs))
    return f"{text}\noutputs = [{', '.join(written)}]\n"


def downstream(graph, is_changed):
    """The stages for which the predicate holds, and all that read them."""
    found = set()
    for _ in range(2):  # a loop's first stage reads its last
        for index, node in enumerate(graph.nodes):
            loop = graph.loop_of(index)
            reads = {edge.stage for edge in node.reads} | set(loop.stages if loop else ())
            if is_changed(node.name) or reads & found:
                found.add(index)
    return {graph.nodes[index].name for index in found}


class History:
    def __init__(self, folder, graph, rng):
        self.folder, (self.steps, self.outputs), self.rng = folder, graph, rng
        read = [each for step in self.steps for each in (*step["sources"], step["side"])]
        self.inputs = {name: {"paths": [name]} for name in "ab" if name in read}
        self.salts = Counter()
        for name in self.inputs:
            write(folder, {f"{name}/{n}": self.lines() for n in (20, 40, 60)})

    def lines(self):
        rng = self.rng
        lines = [f"{rng.randrange(7)} {rng.randrange(20)}\n" for _ in range(rng.randrange(5))]
        return "".join(lines + ["not a pair\n"] * (rng.random() < 0.3))

    def job(self, **fields):
        code = source_of(self.steps, self.outputs, self.salts)
        fields |= {"workers": self.rng.randint(1, 9), "memory": 1 << self.rng.choice([33, 40])}
        return Run(self.folder, code, inputs=self.inputs, maxBadRecords=1000, **fields)

    def run(self):
        """None if the job's loop does not end."""
        plain = self.job(cache=None)
        try:
            plain.run()
        except AssertionError:
            assert plain.scheduler.verdict.reason == "NotConverged"
            return None
        cached = self.job().run(remake_lost_files=True)
        assert cached.outcome() == plain.outcome()
        return cached

    # Each of these changes something, runs the job, and checks what ran.

    def change_nothing(self):
        again = self.run()
        assert again.ran == []
        assert all(stage.reused == stage.total for stage in again.stages.values())
        return again

    def edit(self, role):
        n = self.rng.randrange(len(self.steps))
        self.salts[n, role] += 1
        step, kinds = self.steps[n], ("reduce-",) if role == "reduce" else ("map-", "sample-")
        is_used = step["reduces"] if role == "reduce" else any(step["mappers"])
        if (edited := self.run()) and is_used:
            self.check_only(
                edited, lambda name: name.partition("@")[0] in {k + f"s{n}" for k in kinds}
            )
            own = [s for name, s in edited.stages.items() if name.startswith(f"reduce-s{n}")]
            assert role == "map" or not any(stage.reused for stage in own)
        return edited

    def edit_a_reducer(self):
        return self.edit("reduce")

    def edit_a_mapper(self):
        return self.edit("map")

    def change_a_file(self):
        name = self.rng.choice(sorted(self.inputs))
        files = sorted((self.folder / name).iterdir())
        path = self.rng.choice([*files, *(self.folder / name / str(n) for n in (10, 30, 70))])
        if path in files[1:] and self.rng.random() < 0.4:
            path.unlink()
        else:
            path.write_text(self.lines())
        if changed := self.run():
            readers = self.readers_of(name)
            self.check_only(changed, lambda stage: stage in readers or stage.startswith("side", 4))
            for stage, count in Counter(stage for stage, _ in changed.ran).items():
                assert count == 1 or not readers.get(stage), "only the file's own task"
        return changed

    def readers_of(self, input):
        """Each stage that reads the input, and whether it depends on nothing else."""
        readers = {}
        for n, step in enumerate(self.steps):
            for at in (at for at, source in enumerate(step["sources"]) if source == input):
                is_alone = not (step["side"] or step["total_order"]) and step["asks"] is None
                readers[f"map-s{n}" + f"@{at + 1}" * (len(step["sources"]) > 1)] = is_alone
                readers[f"sample-s{n}"] = False
        return readers

    def kill(self):
        self.salts[self.rng.randrange(len(self.steps)), "map"] += 1
        killed = self.job(kill_after=self.rng.randint(1, 30))
        with suppress(KilledError, AssertionError):
            killed.run(remake_lost_files=True)
        if resumed := self.run():
            assert not set(killed.ran) & set(resumed.ran) or self.is_damaged
        return resumed

    def damage(self):
        for path in self.rng.sample(files := cached_files(self.folder), min(len(files), 3)):
            damage(path, self.rng.choice(["remove", "cut", "flip"]), self.rng.randrange(9999))
        self.is_damaged = True  # a flipped bit shows only when some later run reads it
        return self.run()

    is_damaged = False

    def check_only(self, job, is_changed):
        may_run = downstream(job.scheduler.history.graph, is_changed)
        assert {split_run_name(name)[0] for name in job.stages_run} <= may_run or self.is_damaged


EVENTS = "change_nothing edit_a_reducer edit_a_mapper change_a_file change_a_file kill damage"


@pytest.mark.timeout(1800)  # hundreds of jobs, each waiting for a disk that other tests share
@settings(max_examples=40, phases=[Phase.generate])  # shrinking a graph takes minutes
@given(
    graphs(),
    st.lists(st.sampled_from(EVENTS.split()), min_size=4, max_size=4),
    st.integers(),
    GRIDS,
)
def test_each_run_equals_one_without_the_cache_and_does_only_what_it_must(
    tmp_path_factory, graph, events, seed, grid
):
    history = History(tmp_path_factory.mktemp("history"), graph, random.Random(seed))
    with merging(grid):
        if history.run() and all(getattr(history, event)() for event in events):
            history.change_nothing()


RANDOM = """
import os
import kreduce
from kreduce import Input, Output, Step

def draw(path, line):
    number = int.from_bytes(os.urandom(3), "big")
    kreduce.count("drawn", number)
    yield number % 5, number
    yield number % 3 + 5, number

def total(key, numbers):
    yield key, sum(numbers)

drawn = Step(draw, source=Input())
totals = Step(reducer=total, source=drawn, reducers=3)
outputs = [Output(drawn, "drawn"), Output(totals, "totals")]
"""


@settings(max_examples=25)
@given(st.integers())
def test_with_a_random_mapper_the_output_is_that_of_some_one_run(tmp_path_factory, seed):
    folder, rng = tmp_path_factory.mktemp("random"), random.Random(seed)
    write(folder, {f"in/{n}": "a\nb\n" for n in range(4)})
    for _ in range(3):
        with suppress(KilledError):
            Run(folder, RANDOM, kill_after=rng.randint(3, 15)).run(remake_lost_files=True)
        for path in rng.sample(cached_files(folder), rng.randrange(3)):
            damage(path, rng.choice(["remove", "cut", "flip"]), rng.randrange(9999))
        job = run(folder, RANDOM)

        pairs = {
            name: [tuple(map(int, x.split())) for x in own] for name, own in job.lines().items()
        }
        sums = Counter()
        for key, number in pairs["drawn"]:
            sums[key] += number
        assert (len(pairs["drawn"]), sums) == (16, dict(pairs["totals"]))
        assert sums.total() == 2 * job.counters["drawn"]
