"""What the command and the helper say to each other. Names are bytes: they need not be UTF-8."""

from msgspec import Struct

from kreduce.model.spec import Spec

VERSION = 2  # rises with each change, since the command and the image must agree


class TransferError(Exception):
    """One line for the user."""


class Message(Struct, tag=True):
    pass


# The helper starts with Hello, and the command answers with one request.


class Hello(Message):
    version: int


class Put(Message):
    destination: bytes


class Get(Message):
    sources: list[bytes]


class List(Message):
    path: bytes


class Listed(Message):
    path: bytes
    is_folder: bool
    size: int
    modified: float


class Remove(Message):
    paths: list[bytes]
    recursive: bool
    used: dict[str, str]  # the paths and globs of unfinished jobs, each with its job's name


class Store(Message):
    """Answered by Lacking. Each of those files then comes as in a copy."""

    sizes: dict[str, int]  # by path


class Lacking(Message):
    paths: list[str]


class GetOutput(Message):
    folder: str
    name: str  # of the output, if the folder is that of a named one
    scratch: str  # with `uid`, where the job's receipt is: as for GetLogs
    uid: str


class FinishCommit(Message):
    folder: str


class GetLogs(Message):
    scratch: str  # above the namespace's folder, whose name few users may look up
    uid: str
    task: str  # a stage, STAGE/INDEX, or "" for all
    order: dict[str, tuple[int, int]]


class InspectTask(Message):
    scratch: str
    uid: str
    task: str
    attempt: str
    spec: Spec


# A copy is a Listing, then Folders and Files, then Done. A File's Data ends with a Checksum.


class Source(Struct):
    name: bytes  # empty if only its content is meant, as in `books/`
    is_folder: bool


class Listing(Message):
    sources: list[Source]
    files: int
    size: int


class Folder(Message):
    source: int
    path: bytes  # within the source
    parts: list[str] = []  # the names of the parts in it, if it is or lies in a job's output


class File(Message):
    source: int
    path: bytes
    size: int
    executable: bool = False


class Data(Message):
    content: bytes


class Checksum(Message):
    crc32: int


class Log(Message):
    task: str
    attempt: str
    text: bytes


class Done(Message):
    places: list[bytes] = []  # where the sources of a Put now lie


class Failed(Message):
    message: str


class Ping(Message):
    pass


Request = Put | Get | List | Remove | Store | GetOutput | FinishCommit | GetLogs | InspectTask
Copy = Listing | Folder | File | Data | Checksum
AnyMessage = Request | Copy | Hello | Listed | Lacking | Log | Done | Failed | Ping


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        text = f"{error.filename2 or error.filename}: {error.strerror}"
    elif isinstance(error, OSError | TransferError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return text.encode(errors="backslashreplace").decode()
