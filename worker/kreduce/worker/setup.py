"""The first message that a task process gets."""

from msgspec import Struct

from kreduce.model.settings import JobSettings


class Setup(Struct):
    settings: JobSettings
    memory: int  # the resident size that it may reach
    cpus: int  # its share of the worker's
    workspace: str  # a local folder of its own, inside one that the whole worker shares
