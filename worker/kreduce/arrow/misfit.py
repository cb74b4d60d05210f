"""The error for values that do not fit a column."""


class MisfitError(ValueError):
    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path: list[str] = []  # the column, then the fields within it

    @property
    def column(self) -> str:
        return f"the column {self.path[0]!r:.80}" if self.path else "the rows"

    def __str__(self) -> str:
        field = f", field {'.'.join(self.path[1:])!r:.80}" if self.path[1:] else ""
        return f"{self.column}{field}: {self.problem}"


class InField:
    """Adds a field's name to the errors from within it, and makes pyarrow's errors misfits."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, _dtype: object, error: BaseException | None, _trace: object) -> None:
        if not isinstance(error, ValueError | TypeError | ArithmeticError | NotImplementedError):
            return
        if not isinstance(error, MisfitError):
            error = MisfitError(str(error).partition("\n")[0][:200])
        error.path.insert(0, self._name)
        raise error from None
