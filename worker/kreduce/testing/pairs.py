"""The two halves of a Step, on lists of pairs."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from kreduce.core import NoValues, encode_key
from kreduce.graph import Tagged
from kreduce.program.model import Function, Step
from kreduce.reasons import Reason, TaskError

Pair = tuple[Any, Any]
Route = Callable[[Any, list[Pair]], None]  # sends pairs to a tag
WHOLE_TABLE = object()  # the key of an input's only pair, if it was given as a table


def map_source(step: Step, source: int, pairs: list[Pair], route: Route) -> list[Pair]:
    if step.map_task:
        pairs = _untagged(route, step.map_task(iter(pairs)))
    elif mapper := step.mappers[source]:
        pairs = [new for pair in pairs for new in _untagged(route, mapper(*pair))]
    if step.combiner and step.reduces:
        pairs = [pair for group in _groups(pairs) for pair in _combined(step.combiner, *group)]
    return pairs


def reduce_sources(step: Step, sources: list[list[Pair]], route: Route) -> list[Pair]:
    if not step.reduces:
        return list(chain(*sources))
    if not step.reducer:
        sources = [list(chain(*sources))]
        if not step.sort_values:
            return sorted(sources[0], key=lambda pair: encode_key(pair[0]))
    reduced = []
    numbered = [(key, (at, v)) for at, pairs in enumerate(sources) for key, v in copies(pairs)]
    for key, values in _groups(numbered):
        if step.partitioner and step.partitioner(key, 1) != 0:
            raise TaskError(Reason.JOB_ERROR, "the partitioner must return p with 0 <= p < n")
        lists = [[value for at, value in values if at == own] for own in range(len(sources))]
        for each in lists if step.sort_values else ():
            each.sort(key=step.sort_values if callable(step.sort_values) else lambda v: v)
        if step.reducer:
            arguments = (iter(each) if each else NoValues() for each in lists)
            reduced += _untagged(route, step.reducer(key, *arguments))
        else:
            reduced += [(key, value) for value in lists[0]]
    return reduced


def _untagged(route: Route, yielded: Iterable[Any] | None) -> list[Pair]:
    """Sends the tagged pairs to their tags, and returns the others."""
    plain = []
    for pair in () if yielded is None else yielded:
        if isinstance(pair, Tagged):
            route(pair.tag, copies([pair.content]))
        else:
            plain += copies([pair])
    return plain


def _groups(pairs: list[Pair]) -> Iterator[tuple[Any, list[Any]]]:
    ordered = sorted(((encode_key(key), key, value) for key, value in pairs), key=itemgetter(0))
    for _, run in groupby(ordered, itemgetter(0)):
        group = list(run)
        yield group[0][1], [value for _, _, value in group]


def _combined(combiner: Function, key: Any, values: list[Any]) -> list[Pair]:
    pairs = copies(combiner(key, iter(values)))
    if any(encode_key(new) != encode_key(key) for new, _ in pairs):
        raise TaskError(Reason.JOB_ERROR, f"the combiner changed the key {key!r}")
    return pairs


def copies(pairs: Iterable[Any] | None) -> list[Pair]:
    """As on a cluster, a pair must pickle, and a later change to its objects does not alter it."""
    copies = []
    for pair in () if pairs is None else pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TaskError(Reason.JOB_ERROR, f"expected a (key, value) pair, not {pair!r:.80}")
        copies.append(pickle.loads(pickle.dumps(tuple(pair))))
    return copies
