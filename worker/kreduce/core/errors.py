"""What the core raises."""


class PairError(Exception):
    """Job code yielded or returned something that the contract does not allow."""


class DamagedError(Exception):
    """Bytes that the core did not write."""


class UnreadTagError(Exception):
    """Job code yielded `to(tag, ...)`, with a tag that nothing reads."""
