"""Random jobs, keys, formats, split sizes, reducer counts and memory limits, against a model."""

import gzip
import json
import pickle

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core import model
from tests.tasks.driver import Job

# A record is a pair, pickled. The last step writes down its pairs in the same way.
FUNCTIONS = """
import pickle, kreduce
from tests.core.model import dump, order, spelling

def parse(path, record):
    for text in record["pair"].split() if isinstance(record, dict) else record.split():
        kreduce.count("pairs")
        yield pickle.loads(bytes.fromhex(text if isinstance(text, str) else text.decode()))

def twice(key, value):
    return [(key, value), [key, [value]]]

def nest(key, value):
    yield (key, 1), value

def drop_odd(key, value):
    if not (type(value) is int and value % 2):
        yield key, value

def all_records(records):
    yield from records

def keep(key, values):
    return ((key, value) for value in values)

def gather(key, values):
    yield key, list(values)

def first(key, values):
    yield key, next(iter(values))

def by_type(key, n):
    return order(key)[0] % n

def last_digit(value):
    return value % 10 if type(value) is int else -1

def write(key, value):
    yield None, dump((key, value))
"""


def sequential(steps, pairs):
    """No step here merges keys, so each key's values have one right order throughout."""
    for step in steps:
        if step.map_task:
            pairs = list(step.map_task(iter(pairs)))
        elif step.mapper:
            pairs = [pair for key, value in pairs for pair in step.mapper(key, value)]
        if not (step.reducer or step.total_order):
            continue
        groups = {}
        for key, value in pairs:
            groups.setdefault(model.order(key), (key, []))[1].append(value)
        pairs = []
        for _, (key, values) in sorted(groups.items(), key=lambda item: item[0]):
            if step.sort_values:
                values.sort(key=step.sort_values)
            pairs += step.reducer(key, iter(values)) if step.reducer else [(key, v) for v in values]
    return pairs


@st.composite
def steps(draw):
    def one_of(*names):
        return draw(st.sampled_from(names))

    mappers = ({"mapper": name} for name in ("twice", "nest", "drop_odd"))
    step = {
        **one_of({}, *mappers, {"map_task": "all_records"}),
        "reducer": one_of("gather", "keep", "first", None),
        "combiner": one_of(None, "keep"),
        "sort_values": one_of(False, "last_digit"),
        **one_of({}, {"total_order": True}, {"partitioner": "by_type"}),
    }
    if not step["reducer"]:  # what would do nothing is refused
        step |= {"combiner": None, "partitioner": None}
        step["sort_values"] = step.get("total_order", False) and step["sort_values"]
    return step


def write_files(folder, format, zipped, texts):
    folder.mkdir()
    for number in range(3):
        part = texts[number * len(texts) // 3 : (number + 1) * len(texts) // 3]
        if format == "jsonl":
            part = [json.dumps({"pair": text}) for text in part]
        data = "".join(f"{line}\n" for line in ["pair"] * (format == "csv") + part).encode()
        path = folder / f"{number}{'.gz' * zipped}"
        path.write_bytes(gzip.compress(data, 1) if zipped else data)


@settings(max_examples=80)
@given(
    pairs=model.pairs(most=120),
    drawn=st.lists(steps(), min_size=1, max_size=2),
    format=st.sampled_from(["lines", "blocks", "files", "bytes", "jsonl", "csv"]),
    zipped=st.booleans(),
    splits=st.integers(1, 6),
    reducers=st.integers(1, 4),
    memory=st.sampled_from([10_000, 100_000, 1 << 40]),
)
def test_a_job_gives_what_a_sequential_run_gives(
    tmp_path_factory, pairs, drawn, format, zipped, splits, reducers, memory
):
    folder = tmp_path_factory.mktemp("job")
    texts = [model.dump(pair) for pair in pairs]
    write_files(folder / "in", format, zipped, texts)
    if "mapper" in drawn[0] or "map_task" in drawn[0]:
        drawn = [{}, *drawn]
    drawn = [{**drawn[0], "mapper": "parse"}, *drawn[1:]]
    listed = (", ".join(f"{name}={value}" for name, value in step.items()) for step in drawn)
    code = f"{FUNCTIONS}\nsteps = [{''.join(f'kreduce.Step({text}), ' for text in listed)}"
    code += "kreduce.Step(write)]"
    options = {"format": format, "splitSize": sum(map(len, texts)) // splits + 1}

    job = Job(folder, code, memory=memory, input=options, reducers=reducers).run()

    lines = [line for part in sorted(job.output.glob("part-*")) for line in part.open()]
    found = [pickle.loads(bytes.fromhex(line)) for line in lines]
    assert job.counters["pairs"] == len(pairs)
    exec(code, functions := {})
    expected = sequential(functions["steps"][:-1], [("path", text) for text in texts])
    in_order = [(model.order(key), model.spelling(value)) for key, value in found]
    wanted = [(model.order(key), model.spelling(value)) for key, value in expected]
    if any(step.get("reducer") for step in drawn) and not drawn[-1].get("total_order"):
        for each in (in_order, wanted):
            each.sort(key=lambda pair: pair[0])
    assert in_order == wanted
    assert not list(job.workspace.glob("spills/*"))
