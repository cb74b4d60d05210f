"""Job code for a graph that is given as plain data, and a sequential model of the same graph.

A source is an input's name, or (step number, tag). The functions depend on sums of values alone,
so that a combiner, and the order of values, change nothing.
"""

from collections import Counter, defaultdict

import kreduce
from kreduce import Input, Output, Repeat, Step, to

MAPPERS = {
    "same": lambda key, value: [(key, value)],
    "spread": lambda key, value: [(key, value), ((key + value) % 7, 1)],
    "filter": lambda key, value: [(key, value)] * (value % 3 > 0),
}


def parse(key, value):
    return tuple(map(int, value.split())) if isinstance(value, str) else (key, value)


def total(sources, extra):
    return (extra + sum(at * sum(values) for at, values in enumerate(sources, 2))) % 1000


def weight(side):
    return sum(side.values()) if isinstance(side, dict) else len(side)


def is_settled(counters):
    return counters["sum"] % 2 == 0


def read_tags(steps, outputs):
    sources = [*outputs, *(each for step in steps for each in (*step["sources"], step["side"]))]
    return {source for source in sources if isinstance(source, tuple) and source[1]}


def build(steps, outputs, sum_of):
    """`sum_of` reads a step's counter. No step is fused in a job whose code can do that."""
    tags, built = read_tags(steps, outputs), []

    def source(of):
        return Input(of) if isinstance(of, str) else built[of[0]][of[1]] if of[1] else built[of[0]]

    def add(number, step):
        def emit(key, value, role):
            kreduce.count(f"{role} {number}")
            if (number, role) in tags and value % 2:
                yield to(role, key, value)
            yield key, value

        def mapper(name):
            def apply(key, value):
                for pair in MAPPERS[name](*parse(key, value)):
                    yield from emit(*pair, "map")

            return name and apply

        def reducer(key, *sources):
            extra = weight(kreduce.side["side"]) if step["side"] else 0
            if step["asks"] is not None:
                extra += sum_of(built[step["asks"]])
            # Read backwards, since each source must stream by itself.
            value = total([list(values) for values in reversed(sources)][::-1], extra)
            kreduce.count("sum", value)
            yield from emit(key, value, "reduce")

        sources = [source(each) for each in step["sources"]]
        made = Step(
            [mapper(name) for name in step["mappers"]],
            reducer if step["reduces"] else None,
            combiner=(lambda key, values: [(key, sum(values))])
            if step["combines"] and step["reduces"]
            else None,
            total_order=step["total_order"] and step["reduces"],
            source=(sources[1:] or None) if step["rounds"] else sources,
            side={"side": source(step["side"])} if step["side"] else None,
            reducers=step["reducers"],
        )
        if step["rounds"]:
            until = is_settled if step["until"] else None
            made = Repeat(made, until, 12 if until else step["rounds"], source=sources[0])
        built.append(made)

    for number, step in enumerate(steps):
        add(number, step)
    return [Output(source(each), f"out{at}") for at, each in enumerate(outputs)]


def model(steps, outputs, inputs):
    """Each output's pairs, and the counters. None if a loop does not end."""
    pairs, counters, sums = defaultdict(list, inputs), Counter(), Counter()

    def emit(number, role, found):
        counters.update([f"{role} {number}"] * len(found))
        pairs[number, role] += [(key, value) for key, value in found if value % 2]
        return found

    def mapped(number, name, found):
        if not name:
            return found
        return emit(number, "map", [new for pair in found for new in MAPPERS[name](*pair)])

    for number, step in enumerate(steps):
        now, *others = (pairs[source] for source in step["sources"])
        first, *mappers = step["mappers"]
        others = [mapped(number, *each) for each in zip(mappers, others, strict=True)]
        side = pairs[step["side"]]
        extra = weight(side if isinstance(step["side"], str) else dict(side))
        extra += sums.get(step["asks"], 0)
        for _ in range(12 if step["until"] else step["rounds"] or 1):
            sources = [mapped(number, first, now), *others]
            now = [pair for source in sources for pair in source]
            if step["reduces"]:
                values = {k: [[v for at, v in s if at == k] for s in sources] for k, _ in now}
                now = emit(number, "reduce", [(k, total(v, extra)) for k, v in values.items()])
                latest = sum(value for _, value in now)
                sums[number] += latest
                counters["sum"] += latest
            if step["until"] and is_settled({"sum": latest}):
                break
        else:
            if step["until"]:
                return None
        pairs[number, None] = now
    return [sorted(pairs[source]) for source in outputs], +counters
