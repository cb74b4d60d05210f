"""Chooses the map-only steps that run in the tasks of their source, with no stage of their own."""

from collections import Counter

from kreduce.model.spec import Spec
from kreduce.program.loading import CodeVersion
from kreduce.program.model import Program, Records, Step, is_async

# Code that imports one of these may be calling a service, or waiting for one.
_MODULES_THAT_REACH_OUT = {
    *("asyncio", "concurrent", "ctypes", "ftplib", "http", "imaplib", "multiprocessing", "os"),
    *("smtplib", "socket", "sqlite3", "subprocess", "threading", "time", "urllib", "xmlrpc"),
}


def fused_steps(program: Program, spec: Spec, code: CodeVersion) -> set[Step]:
    # A cache keeps each step's result, and a Hadoop job's steps each have a task of their own.
    if spec.cache or program.begin_task:
        return set()
    readers = Counter(each for s in program.steps for each in (*s.sources, *s.side.values()))
    readers.update(output.source for output in program.outputs)
    origins = {
        step: origin
        for step in program.steps
        if isinstance(origin := step.sources[0].origin, Step)
        and readers[step.sources[0]] == 1
        and _only_maps(step)
        and _is_plain(step, spec)
        and _is_plain(origin, spec)
        and (step.asks, step.records) == (origin.asks, origin.records)
    }
    # A stage's counters are one sum, which is not known before its end.
    counted = _counted_steps(program, spec, code) if origins else set()
    origins = {step: origin for step, origin in origins.items() if origin not in counted}
    of_pairs = {step for step in origins if step.records is Records.PAIRS}
    of_tables = _first_chain(program, origins) - of_pairs
    return of_pairs if not of_tables or _may_reach_out(spec, code) else of_pairs | of_tables


def _may_reach_out(spec: Spec, code: CodeVersion) -> bool:
    """Fused TableSteps may have to start again, which must not repeat a paid call."""
    # DuckDB, Polars and pandas fetch a URL by themselves.
    has_url = "://" in str([code.sources(spec), spec.params])
    return has_url or not (
        code.packages and _MODULES_THAT_REACH_OUT.isdisjoint(code.packages.imported)
    )


def _first_chain(program: Program, origins: dict[Step, Step]) -> set[Step]:
    """The steps that can run in the job's first stage. To start again there redoes no other."""
    first = program.steps[0]
    chain = {first} if _only_maps(first) else set()
    for step, origin in origins.items():  # each comes after its source
        if origin in chain:
            chain.add(step)
    return chain - {first}


def _only_maps(step: Step) -> bool:
    return len(step.sources) == 1 and any(step.mappers) and not (step.reduces or step.side)


def _is_plain(step: Step, spec: Spec) -> bool:
    calls_service = step.asks.rate or step.asks.concurrency or step.retries
    return not (
        step.rounds
        or step.batch_rows
        or step.map_task
        or step.name in spec.steps
        or calls_service
        or any(map(is_async, step.mappers))
    )


def _counted_steps(program: Program, spec: Spec, code: CodeVersion) -> set[Step]:
    """Those whose counters a later step may read."""
    from kreduce.program.reach.follow import Reach
    from kreduce.program.reach.libraries import imports_unknown_package

    sources = code.sources(spec)
    if not code.packages or imports_unknown_package(sources, code.packages.imported):
        return set(program.steps)
    reach, counted = Reach(sources, program.code_by_role()), set[Step]()
    for step in program.steps:
        functions = [each for role in step.code_by_role().values() for each in role]
        functions += [o.writer for o in program.outputs if o.writer and o.source.origin is step]
        reached = reach.of(functions)
        if not reached.is_sure or "counters" in reached.mentions:
            counted |= step.ancestors()
    return counted
