"""Random graphs, with files lost on the way, against a sequential model."""

import itertools
from types import ModuleType

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from kreduce import testing
from tests.calls.restless import handing_over
from tests.command import output_lines
from tests.graphs import drawn
from tests.tasks.driver import Job
from tests.tasks.merging import GRIDS, merging

PAIRS = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 20)), max_size=12)
MAP_ONLY = dict.fromkeys(["reduces", "combines", "total_order", "until"], False)
MAP_ONLY |= {"reducers": 1, "side": None, "asks": None, "rounds": 0}


@st.composite
def graphs(draw):
    steps, known = [], ["a", "b"]

    def one_of(*choices):
        return draw(st.sampled_from(choices))

    fuses = draw(st.booleans())  # then no step reads counters, and map-only steps follow others
    for number in range(draw(st.integers(1, 5)) + fuses):
        if fuses and steps and one_of(True, True, False):
            source = number - 1, one_of(None, None, "map")
            steps.append(MAP_ONLY | {"sources": [source], "mappers": [one_of(*drawn.MAPPERS)]})
            known = [each for each in known if each != source] + [(number, "map"), (number, None)]
            continue
        sources = [one_of(*reversed(known)) for _ in range(one_of(1, 1, 2, 3))]
        rounds = one_of(0, 0, 0, 1, 2, 5)
        reduces = one_of(True, True, False) or bool(rounds and len(sources) > 1)
        mappers = [one_of(*[None] * 2 * isinstance(s, tuple), *drawn.MAPPERS) for s in sources]
        reduced = [(at, None) for at, step in enumerate(steps) if step["reduces"]]
        side = one_of(None, None, "b", *reduced)
        earlier = [each[0] for each in (*sources, side) if isinstance(each, tuple)]
        steps.append(
            {
                "sources": sources,
                "mappers": mappers,
                "reduces": reduces,
                "combines": one_of(False, False, True),
                "total_order": one_of(False, False, True),
                "reducers": one_of(1, 2, 3),
                "side": side,
                "asks": None if fuses else one_of(None, *earlier),
                "rounds": rounds,
                "until": bool(rounds) and reduces and one_of(False, True),
            }
        )
        known += [(number, "map"), (number, "reduce"), (number, None)]
    read = {each for step in steps for each in (*step["sources"], step["side"])}
    outputs = [(number, None) for number in range(len(steps)) if (number, None) not in read]
    return steps, outputs + draw(st.lists(st.sampled_from(known[2:]), max_size=2))


def lose_a_file(job, after_stage, which):
    stages = itertools.count()

    def lose(_):
        if next(stages) == after_stage:
            files = sorted([*job.scratch.glob("*-*/0*"), *job.output.glob("_kreduce-*/*-0*")])
            if files:
                files[which % len(files)].unlink()

    job.after = lose


@settings(max_examples=120, phases=[Phase.generate])  # shrinking a graph takes minutes
@given(graphs(), PAIRS, PAIRS, st.integers(1, 30), st.integers(0, 99), st.booleans(), GRIDS)
def test_a_graph_gives_what_the_model_gives(
    tmp_path_factory, graph, a, b, stage, file, spills, grid
):
    folder, (steps, outputs) = tmp_path_factory.mktemp("graph"), graph
    read = [each for step in steps for each in (*step["sources"], step["side"])]
    inputs = {name: pairs for name, pairs in {"a": a, "b": b}.items() if name in read}
    assume(expected := drawn.model(steps, outputs, inputs))
    lines = {name: [f"{key} {value}" for key, value in pairs] for name, pairs in inputs.items()}
    for name in inputs:
        (folder / name).write_text("".join(f"{line}\n" for line in lines[name]))
    asks = any(step["asks"] is not None and step["reduces"] for step in steps)
    sum_of = "lambda step: step.counters['sum']" if asks else None
    code = f"from tests.graphs.drawn import build\noutputs = build({steps}, {outputs}, {sum_of})"
    paths = {name: {"paths": [name], "splitSize": 20} for name in inputs}
    job = Job(folder, code, inputs=paths, memory=10_000 if spills else 1 << 40)
    lose_a_file(job, stage, file)

    with merging(grid), handing_over(file % 2 and file):
        job.run(remake_lost_files=True)

    names = [f"out{at}" for at in range(len(outputs))]
    written = [map(str.split, output_lines(job.output / name)) for name in names]
    assert [sorted((int(k), int(v)) for k, v in each) for each in written] == expected[0]
    assert +job.counters == expected[1]
    assert sorted(path.name for path in job.output.iterdir()) == ["_SUCCESS", *names]

    exec(code, vars(module := ModuleType("job")))
    tried = testing.run(module, lines)
    assert [sorted(tried[name]) for name in names] == expected[0]
    assert {name: n for name, n in tried.counters.items() if n} == expected[1]
