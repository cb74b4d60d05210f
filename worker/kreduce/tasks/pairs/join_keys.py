"""Refuses a join in which one source's keys can match no other's, such as '7' and 7."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from itertools import chain, zip_longest
from typing import Any

from kreduce.core import Groups, encode_key
from kreduce.program.model import Source, invalid_job
from kreduce.shuffle.file import Segment
from kreduce.shuffle.merging import merged
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.segments import find_segments

_Shape = int | tuple["_Shape", ...] | None  # keys of two shapes are never equal. None fits any
_FIRST_AFTER_NUMBERS = encode_key("")[0]


def check_keys_can_match(
    context: TaskContext, sources: list[Edges], first: list[list[Segment]], partitions: int
) -> None:
    """`first` is partition 0 of each source. Mostly one key of each settles the question."""
    seen: list[dict[_Shape, Any]] = [{} for _ in sources]  # with a key of each shape

    def is_alone(at: int) -> bool:
        others = (shape for each in seen if each is not seen[at] for shape in each)
        return not any(_may_match(own, other) for other in others for own in seen[at])

    with ExitStack() as stack:
        readers = [
            stack.enter_context(closing(_keys(context, edges, own, partitions)))
            for edges, own in zip(sources, first, strict=True)
        ]
        for keys in zip_longest(*readers):
            news = [(s, key) for s, key in zip(seen, keys, strict=True) if key is not None]
            news = [(shapes, key) for shapes, key in news if _shape(key) not in shapes]
            for shapes, key in news:
                shapes[_shape(key)] = key
            # A source that has given no key by now has none.
            known = [at for at, shapes in enumerate(seen) if shapes] if news else None
            if known and (len(known) < 2 or not any(map(is_alone, known))):
                return
    if any(seen):
        types = (
            f"{_name(source)} has {_type_name(next(iter(shapes.values())))}"
            for source, shapes in zip(context.step.sources, seen, strict=True)
            if shapes
        )
        raise invalid_job(
            f"{context.step.described} joins keys of types that never match ({', '.join(types)}):"
            " convert them to one type in the mappers"
        )


def _keys(
    context: TaskContext, edges: Edges, first: list[Segment], partitions: int
) -> Generator[Any, None, None]:
    """A source's keys, but for None, which tells nothing."""
    rest = (find_segments(context, edges, partitions, each) for each in range(1, partitions))
    for segment in chain(first, chain.from_iterable(rest)):
        with edges.blaming_makers(), merged([segment], 0, context.spills) as cursor:
            yield from (key for key, _ in Groups(cursor) if key is not None)
        context.pulse.advance()


def _shape(key: Any) -> _Shape:
    if isinstance(key, tuple | list):
        return tuple(map(_shape, key))
    kind = encode_key(key)[0]
    return None if key is None else kind if kind >= _FIRST_AFTER_NUMBERS else 0


def _may_match(one: _Shape, other: _Shape) -> bool:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(_may_match, one, other))
    return one is None or other is None or one == other


def _type_name(key: Any) -> str:
    if isinstance(key, tuple | list):
        return f"({', '.join(map(_type_name, key))})"
    return type(key).__name__ + " with a zone" * bool(getattr(key, "tzinfo", None))


def _name(source: Source) -> str:
    return (source.origin.name or "the input") + (f"[{source.tag!r}]" if source.tag else "")
