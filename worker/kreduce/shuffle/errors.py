"""The error for an intermediate file that is missing or damaged."""

from kreduce.model.reasons import Reason, TaskError


class UnreadableError(TaskError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(Reason.STORAGE_ERROR, f"the intermediate file {path} {problem}")
        self.path = path
        self.problem = problem
