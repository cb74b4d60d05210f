"""All that a task process does with its job's cache."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from kreduce.cache.choice import note_choices
from kreduce.cache.facts import PresentState
from kreduce.cache.folder import Cache
from kreduce.cache.ignored_reads import IgnoredReads
from kreduce.cache.intermediates import CachedIntermediates
from kreduce.cache.journal import Journal
from kreduce.cache.lookup import look_up
from kreduce.cache.notes import digest
from kreduce.cache.observations import ALL_SOURCE, HOMES, OUTPUT_PATH, Observations
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import FilesLostError
from kreduce.model.settings import JobSettings
from kreduce.model.warnings import warn
from kreduce.model.work import Lookup, Map
from kreduce.observer import Event
from kreduce.plan.file import PlanFile, open_plan
from kreduce.program.loading import Loader
from kreduce.protocol.coordinator_pb2 import Result, Task
from kreduce.tasks.context import TaskContext

if TYPE_CHECKING:
    from kreduce.plan.planner import CachePlanner


class JobCache:
    def __init__(
        self,
        settings: JobSettings,
        pulse: Pulse,
        variables: Mapping[str, str],
        take_events: Callable[[], Iterable[Event]],
    ) -> None:
        """`variables` are those that the process began with. `take_events` is its observer's."""
        assert settings.cache
        self._settings = settings
        self._take_events = take_events
        self._cache = Cache(settings.cache, settings.uid)
        self._present = PresentState(variables, pulse.advance)
        home = settings.import_root or os.path.dirname(settings.script or "")
        self._present.homes = {"{root}": settings.root, "{job}": home or settings.root}
        self._journal = Journal(self._cache)
        self._observations: Observations | None = None
        self._plan_path = ""
        self.intermediates = CachedIntermediates(settings, self._cache)

    def planner(self) -> "CachePlanner":
        from kreduce.cache.steady_layout import SteadyLayout

        return SteadyLayout(self._settings, self._cache, self._present)

    def look_up(self, plan: PlanFile, task: Task, work: Lookup, loader: Loader) -> Result:
        self._follow(plan, loader)
        return look_up(self.intermediates, self._present, plan, task, work)

    def keep(self, context: TaskContext, counters: dict[str, float], loader: Loader) -> None:
        """Offers a finished task's result to later jobs."""
        self._follow(context.plan, loader)
        observations = self._observations = self._observations or self._begin(context, loader)
        facts = observations.add(self._take_events(), _files_of_splitter(context))
        self._journal.add(context, counters, observations, facts)

    def tidy(self, task: Task) -> None:
        """Removes all that the job has not used. Nothing that fails here may undo the commit."""
        try:
            with suppress(FilesLostError):  # an earlier attempt has tidied its index away
                note_choices(self._cache, open_plan(self._settings, task), task)
            self._cache.prune(self._present.advance)
        except OSError as error:
            warn("untidy cache", f"old results stay in the cache until the next success: {error}")

    def _follow(self, plan: PlanFile, loader: Loader) -> None:
        if plan.path != self._plan_path:
            self._plan_path, spec = plan.path, self._settings.spec
            self._present.shipped_folder = partial(plan.shipped_folder, loader)
            self._present.settings = {
                ALL_SOURCE: digest(*sorted(plan.header.code.sources(spec).items())),
                OUTPUT_PATH: digest(spec.output.path),
                HOMES: digest(*self._present.homes.values()),
            }

    def _begin(self, context: TaskContext, loader: Loader) -> Observations:
        kept, folder = context.plan.header.code.modules, self._present.shipped_folder() or ""
        paths = [os.fsdecode(module.path) for module in kept.modules.values()] if kept else []
        sources = {os.path.join(folder, path) for path in (*paths, self._settings.script or "")}
        ignored = IgnoredReads(self._settings, loader.workspace, loader.import_path)
        is_hadoop = context.program.begin_task is not None
        observations = Observations(self._present, ignored, sources, is_hadoop)
        for codes in context.program.code_by_role().values():
            for command in (each for each in codes if isinstance(each, str)):
                observations.note_text(command.encode())
        return observations


def _files_of_splitter(context: TaskContext) -> set[str]:
    """A splitter may open its file by name. That file is in the task's digest, and no other's."""
    work = context.work
    if not isinstance(work, Map) or (index := work.reading.input) is None or context.round > 1:
        return set()
    if (input := context.plan.header.inputs[index]).format or context.task.piece:
        return set()
    pieces = context.plan.split(input, context.task.id.index)
    return {os.path.normpath(context.settings.resolve(piece.name)) for piece in pieces}
