"""The stages that have run: which comes next, whose files may go, and what a lost file undoes."""

from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from kreduce.model.stages import Loop, Need, Round, StageGraph
from kreduce_operator.scheduler.checkpoint import (
    Checkpoint,
    Counters,
    LoopState,
    SavedStage,
    add_counters,
)
from kreduce_operator.scheduler.stage import Stage

# The present round, the one that it reads, and the one whose counters that one saw.
KEPT_ROUNDS = 3


class Run(NamedTuple):
    """One run of a node of the graph."""

    node: int
    round: int = 0


PLANNING = Run(0)


class History:
    """Only `current` has attempts. After a rollback, a later stage may be half done as well."""

    def __init__(self, checkpoint: Checkpoint, hold_until: float) -> None:
        self.graph = checkpoint.graph
        # Raised by each rollback, so that attempts which read the old files can be told apart.
        self.generation = checkpoint.generation
        self.deleting = checkpoint.deleting
        self.loops = dict(checkpoint.loops)
        self.stages = {
            Run(saved.node, saved.round): Stage(self.graph.nodes[saved.node], saved, hold_until)
            for saved in checkpoint.stages
        }
        self._go_on()

    @property
    def is_last_chance(self) -> bool:
        """Whether the current stage must end its loop."""
        loop = self.graph.loop_of(self._run.node)
        return loop is not None and loop.until and self._run == (loop.last, loop.at_most)

    def named(self, name: str) -> Stage | None:
        return next((stage for stage in self.stages.values() if stage.name == name), None)

    def counters(self) -> Counters:
        return add_counters(self.finished_counters, self.current.counters)

    def reads(self) -> list[Stage]:
        """The stages whose winners the current one is told."""
        needed = [run for run, need in self._inputs(self._run) if need >= Need.WINNERS]
        return [self.stages[run] for run in dict.fromkeys(needed)]

    def width(self) -> int:
        """The most tasks that a stage runs. With a cache, that shows only once it has begun."""
        nodes = self.graph.nodes
        sure = (node for before, node in pairwise(nodes) if node.moves_data and not before.looks_up)
        begun = (stage.total - stage.reused for stage in self.stages.values())
        return max(*begun, *(max(node.tasks, node.first_tasks) for node in sure), 1)

    def round_of(self, node: int) -> int:
        """The round in which a node's loop is, or ended. 0 outside a loop."""
        if not (loop := self.graph.loop_of(node)):
            return 0
        return max((run.round for run in self.stages if run.node == loop.first), default=1)

    def to_come(self) -> Iterator[Run]:
        """What is sure to run, in order: each loop is taken to end with its present round."""
        for node in range(len(self.graph.nodes)):
            stage = self.stages.get(run := Run(node, self.round_of(node)))
            if not (stage and stage.complete):
                yield run

    # Forward

    def begin(self, graph: StageGraph) -> None:
        self.graph = graph

    def advance(self, ends_loop: bool) -> bool:
        """Leaves the current stage, which is complete. Returns whether there is another."""
        node, round = self._run
        if (loop := self.graph.loop_of(node)) and node == loop.last:
            if ends_loop or round == loop.at_most:
                self.loops[loop.first] = replace(self._state(loop), ended=round)
            else:
                self._start(Run(loop.first, round + 1))
        if next(self.to_come(), None) is None:
            return False
        self._go_on()
        self._let_go()
        return True

    def _go_on(self) -> None:
        self._run = next(self.to_come(), None) or Run(len(self.graph.nodes) - 1)
        self.current = self.stages.get(self._run) or self._start(self._run)
        others = [stage.counters for stage in self.stages.values() if stage is not self.current]
        folded = [state.counters for state in self.loops.values()]
        self.finished_counters = add_counters(*folded, *others)

    def _start(self, run: Run) -> Stage:
        stage = self.stages[run] = Stage(
            self.graph.nodes[run.node], SavedStage(*run, self.generation)
        )
        return stage

    def _let_go(self) -> None:
        """Keeps what the stages to come read, and what that would be made again from."""
        self.deleting = []
        if self.current.node.commits:
            return  # the clean-up is next
        needs = self._needs(self._may_run())
        sources = [run for run, need in needs.items() if need is Need.FILES and run in self.stages]
        for run, need in self._needs(sources).items():
            needs[run] = max(need, needs.get(run, need))
        for run, stage in self.stages.items():
            need = needs.get(run, Need.COUNTERS)
            if stage.complete and need < Need.FILES and not stage.deleted:
                stage.deleted = True
                self.deleting.append(stage.name)
            if stage.complete and need < Need.WINNERS:
                stage.retire()
        for loop in self.graph.loops:
            self._fold_old_rounds(loop)

    def _fold_old_rounds(self, loop: Loop) -> None:
        """So that the checkpoint does not grow with the rounds."""
        newest = self.round_of(loop.first) - KEPT_ROUNDS
        for round in [run.round for run in self.stages if run.node == loop.first]:
            runs = [Run(node, round) for node in loop.stages]
            if round <= newest and all(self.stages[run].retired for run in runs):
                state, old = self._state(loop), [self.stages.pop(run) for run in runs]
                self.loops[loop.first] = LoopState(
                    state.ended,
                    max(state.folded, round),
                    add_counters(state.counters, *(stage.counters for stage in old)),
                    state.reused + sum(stage.reused for stage in old if stage.node.moves_data),
                )

    # Back

    def roll_back(self, stage: Stage, tasks: Collection[int]) -> None:
        """Job code may be random, so all that was made from the lost winners goes with them."""
        self.generation += 1
        self.deleting = []
        run = next(run for run, each in self.stages.items() if each is stage)
        # A new lookup finds all the other tasks again, also those of this job.
        if (first := self._with_lookup(run)) != run or not stage.forget(tasks):
            self._start(first)
        self._drop_readers(first)
        if run == PLANNING:
            self.graph = StageGraph()
        # What has to run again may need files that were deleted. Those are made again, too.
        while unavailable := self._first_unavailable():
            self.stages.pop(gone := self._with_lookup(unavailable), None)
            if loop := self.graph.loop_of(gone.node):
                self._drop_loop(loop)
            self._drop_readers(gone)
        self._go_on()

    def fall_back(self) -> None:
        """Starts again after the plan, with its other graph."""
        assert self.graph.fallback
        self.graph = self.graph.fallback
        self.generation += 1
        self.stages, self.loops, self.deleting = {PLANNING: self.stages[PLANNING]}, {}, []
        self._go_on()

    def _with_lookup(self, run: Run) -> Run:
        """Where a stage begins: with its lookup, if it has one."""
        has_lookup = run.node > 0 and self.graph.nodes[run.node - 1].looks_up
        return Run(run.node - 1, run.round) if has_lookup else run

    def _drop_readers(self, changed: Run) -> None:
        nodes = {changed.node}
        if loop := self.graph.loop_of(changed.node):
            nodes = set(loop.stages)
            for run in [run for run in self.stages if run.node in nodes]:
                if (run.round, run.node) > (changed.round, changed.node):
                    del self.stages[run]
            self.loops[loop.first] = replace(self._state(loop), ended=0)
            if changed.round <= self._state(loop).folded:
                self._drop_loop(loop)
        for index in range(max(nodes) + 1, len(self.graph.nodes)):
            if changed == PLANNING or any(e.stage in nodes for e in self.graph.nodes[index].reads):
                nodes.add(index)
                self.stages.pop(Run(index), None)
                if loop := self.graph.loop_of(index):
                    nodes.update(loop.stages)
                    self._drop_loop(loop)

    def _drop_loop(self, loop: Loop) -> None:
        self.loops.pop(loop.first, None)
        self.stages = {run: s for run, s in self.stages.items() if run.node not in loop.stages}

    def _first_unavailable(self) -> Run | None:
        for run, need in self._needs(self._may_run()).items():
            if stage := self.stages.get(run):
                if (stage.deleted and need is Need.FILES) or (stage.retired and need):
                    return run
            elif (loop := self.graph.loop_of(run.node)) and run.round <= self._state(loop).folded:
                return run
        return None

    # What reads what

    def _state(self, loop: Loop) -> LoopState:
        return self.loops.get(loop.first, LoopState())

    def _may_run(self) -> Iterator[Run]:
        """What is sure to run, and the next round of a loop that may have one."""
        yield from self.to_come()
        for loop in self.graph.loops:
            if not self._state(loop).ended and (round := self.round_of(loop.first)) < loop.at_most:
                yield from (Run(node, round + 1) for node in loop.stages)

    def _needs(self, readers: Iterable[Run]) -> dict[Run, Need]:
        needs: dict[Run, Need] = {}
        for run, need in (each for reader in readers for each in self._inputs(reader)):
            needs[run] = max(need, needs.get(run, need))
        return needs

    def _inputs(self, reader: Run) -> Iterator[tuple[Run, Need]]:
        if reader == PLANNING:
            return
        yield PLANNING, Need.FILES
        loop = self.graph.loop_of(reader.node)
        if loop and reader.round > 1:
            yield Run(loop.last, reader.round - 1), Need.COUNTERS
        for edge in self.graph.nodes[reader.node].reads:
            if edge.round is Round.PREVIOUS:
                if reader.round > 1:
                    yield Run(edge.stage, reader.round - 1), edge.need
            elif loop and edge.stage in loop.stages:
                yield Run(edge.stage, reader.round), edge.need
            elif edge.round is not Round.ENTRY or reader.round == 1:
                latest = self.round_of(edge.stage)
                round = min(latest, 1) if edge.round is Round.FIRST else latest
                yield Run(edge.stage, round), edge.need
