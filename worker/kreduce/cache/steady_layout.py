"""What must hold still from one run with a cache to the next: splits, and numbers of partitions."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from kreduce.cache.facts import PresentState, identity, open_status
from kreduce.cache.folder import Cache
from kreduce.cache.notes import digest, read_note, write_note
from kreduce.cache.recipes import Recipes
from kreduce.cache.steady_splits import Split, steady_splits
from kreduce.formats.source import Piece
from kreduce.inputs.splitting import MOST_SPLITS, default_reducers, too_many_splits
from kreduce.inputs.survey import Survey
from kreduce.model.quantity import parse_size
from kreduce.model.settings import JobSettings, is_remote
from kreduce.model.spec import MAX_TASKS
from kreduce.model.warnings import warn
from kreduce.output.folder import check_cache_is_apart
from kreduce.plan.file import Header, InputState, KeptBounds, StoredPiece, load_piece, store_piece
from kreduce.program.model import Input, Program, Step

_OUTGROWN = 2  # times: how far a fresh choice may be from the one that stays


class _KeptInput(Struct):
    splits: list[list[StoredPiece]]
    sample_key: bytes
    added: int = 0  # bytes that were new or changed, since that key was made
    began_with: int = 0  # bytes that there were then


class _KeptPartitions(Struct):
    count: int
    # What it was chosen for, so that more workers or memory do not count as outgrowing it.
    capacity: int
    largest: int


class _Kept(Struct):
    inputs: dict[bytes, _KeptInput] = {}
    partitions: dict[str, _KeptPartitions] = {}  # by step
    bounds: dict[str, KeptBounds] = {}  # by step, if it reads ordered inputs


class SteadyLayout:
    def __init__(self, settings: JobSettings, cache: Cache, present: PresentState) -> None:
        check_cache_is_apart(settings)
        self._present = present
        self._settings = settings
        self._path = cache.layout_path
        self._advance = present.advance
        self._old = read_note(self._path, _Kept) or _Kept()
        # A run that failed, perhaps on other files, must not make the job forget the good one.
        self._good = read_note(cache.good_layout_path, _Kept) or _Kept()
        self._new = _Kept()

    def finish(self, program: Program, header: Header) -> None:
        header.recipes = Recipes(self._settings, program, header, self._present.variables).all()
        write_note(self._path, self._new)

    def splits(
        self, input: Input, survey: Survey, capacity: int, is_combined: bool
    ) -> tuple[list[Split], InputState]:
        options = survey.reader.options
        how = options.encoding, options.split_size, options.delimiter, options.quoting
        format = survey.reader.format.name or None
        name = (
            input.name,
            format,
            *how,
            options.skip_rows,
            options.header,
            survey.reader.skips_files,
        )
        # A job may read one input in several ways, which differ in their files.
        key = next(
            key for n in range(MAX_TASKS) if (key := digest(name, n)) not in self._new.inputs
        )
        known = [each.inputs[key] for each in (self._good, self._old) if key in each.inputs]
        old = [[list(map(load_piece, split)) for split in each.splits] for each in known]
        kept = known[-1] if known else None
        if input.items:
            splits = [[piece] for piece in survey.files] or [[]]
        else:
            splits = steady_splits(survey, old, capacity, is_combined, self._advance)
        if old and len(splits) > (MAX_TASKS if options.split_size else _OUTGROWN * MOST_SPLITS):
            problem = f"{input.described} has grown to {len(splits):,} map tasks"
            warn("outgrown splits", f"{problem}, so it is cut anew, and all of it is mapped again")
            splits = steady_splits(survey, [], capacity, is_combined, self._advance)
        if len(splits) > MAX_TASKS:
            raise too_many_splits(parse_size(options.split_size or 1))
        last = old[-1] if old else []
        before = {piece.name: (piece.size, piece.version) for split in last for piece in split}
        self._new.inputs[key] = now = _with_sample_key(kept, before, survey.files)
        # Items and a URL's signature may be secrets. Without those a piece is merely cut anew.
        now.splits = [
            [store_piece(piece._replace(url="", items=b"")) for piece in each] for each in splits
        ]
        digests = [digest(*(self._describe(survey, piece) for piece in each)) for each in splits]
        changes = _changes(before, survey.files) if kept else ""
        return splits, InputState(digests, now.sample_key, changes, survey.holds_code)

    def partitions(self, step: Step, size: int, capacity: int, largest: int) -> int:
        """The number of partitions, for a step that leaves it to kreduce."""
        kept = (self._good.partitions | self._old.partitions).get(step.name)
        fresh = _KeptPartitions(default_reducers(size, capacity, largest), capacity, largest)
        if kept and default_reducers(size, kept.capacity, kept.largest) > _OUTGROWN * kept.count:
            warn(
                "outgrown partitions",
                f"the input has outgrown the {kept.count:,} partition{'s' * (kept.count > 1)} of"
                f" step {step.name}, so it starts afresh with {fresh.count:,}: to keep one number,"
                " set reducers",
            )
            kept = None
        self._new.partitions[step.name] = kept or fresh
        return (kept or fresh).count

    def bounds(
        self, step: Step, choose: Callable[[KeptBounds | None], KeptBounds | None]
    ) -> KeptBounds | None:
        if chosen := choose((self._good.bounds | self._old.bounds).get(step.name)):
            self._new.bounds[step.name] = chosen
        return chosen

    def digest_of(self, rows: Iterable[tuple[Survey, Piece, object]]) -> bytes:
        return digest(*((self._describe(survey, piece), which) for survey, piece, which in rows))

    def _describe(self, survey: Survey, piece: Piece) -> tuple[object, ...]:
        """On a disk, `cp -p`, `tar` and `mv` can change a file and keep its size and mtime."""
        path = survey.reader.path_of(piece)
        self._advance()
        status = None if is_remote(path) else open_status(path)
        return (
            path,
            status and identity(status),
            *piece,
            *map(tuple, survey.reader.folders_of(piece)),
        )


def _with_sample_key(
    kept: _KeptInput | None, before: dict[str, tuple[int, str]], files: list[Piece]
) -> _KeptInput:
    """A sort keeps its key ranges until so much has changed that they may be uneven."""
    added = sum(file.size for file in files if before.get(file.name) != (file.size, file.version))
    if kept and kept.added + added <= kept.began_with:
        return _KeptInput([], kept.sample_key, kept.added + added, kept.began_with)
    return _KeptInput([], digest(*map(tuple, files)), 0, sum(file.size for file in files))


def _changes(before: dict[str, tuple[int, str]], files: list[Piece]) -> str:
    now = {file.name: (file.size, file.version) for file in files}
    counts = {
        "new": len(now.keys() - before.keys()),
        "changed": sum(before.get(name, state) != state for name, state in now.items()),
        "removed": len(before.keys() - now.keys()),
    }
    return ", ".join(f"{n:,} {kind} file{'s' * (n > 1)}" for kind, n in counts.items() if n)
