"""Side data: small sources that each task gets whole, as `kreduce.side`."""

from typing import Any

from kreduce.api import task_state
from kreduce.model.activity import Activity
from kreduce.model.work import Feed
from kreduce.program.model import Step
from kreduce.tasks.context import TaskContext
from kreduce.tasks.kinds import kind_of

ACTIVITY = Activity.READING


class SideLoader:
    """Holds a process's side data for as long as its tasks need the same files."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[str, ...], Any] = {}

    def provide(self, context: TaskContext, side: dict[str, list[Feed]]) -> None:
        task_state.side.clear()
        keys = {
            name: (context.step.name, name, *context.edges(feeds).paths())
            for name, feeds in side.items()
        }
        self._loaded = {key: data for key, data in self._loaded.items() if key in keys.values()}
        for name, key in keys.items():
            if key not in self._loaded:
                self._loaded[key] = _load(context, name, side[name])
            task_state.side[name] = self._loaded[key]


def _load(context: TaskContext, name: str, feeds: list[Feed]) -> Any:
    described = f"the side data {name!r} of {context.step.described or 'the step'}"
    context.pulse.place = described
    edges, origin = context.edges(feeds), context.step.side[name].origin
    assert isinstance(origin, Step)
    kind, read = kind_of(edges.records), context.report.bytes_read
    with edges.blaming_makers():
        stream = kind.read_files(context, edges, [(described, path) for path in edges.paths()])
        data = kind.side_data(context, origin, stream, described)
    context.report.bytes_read = read  # it is no part of the task's own share
    return data
