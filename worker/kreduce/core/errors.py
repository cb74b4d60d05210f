"""What the core raises."""


class PairError(Exception):
    """Job code yielded or returned something that the contract does not allow."""


class CellError(PairError):
    def __init__(self, cell: object, what: str) -> None:
        super().__init__(
            f"{cell!r:.80} holds {what}, so in text output it would read as more than one cell or"
            " row: write jsonl (--output-format), or take that character out"
        )


class DamagedError(Exception):
    """Bytes that the core did not write."""


class UnreadTagError(Exception):
    """Job code yielded `to(tag, ...)`, with a tag that nothing reads."""
