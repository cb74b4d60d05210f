"""A file behind an http:// or https:// URL. It can only be read."""

import errno
import gzip
import hashlib
import io
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from functools import partial
from http.client import HTTPException, HTTPResponse, IncompleteRead, InvalidURL
from typing import BinaryIO, cast
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen

from kreduce.model.paths import NO_USERS, has_user, without_query
from kreduce.observer import unobserved
from kreduce.storage.bucket_files import Download
from kreduce.storage.interface import WITHOUT_RANGES, ChangedError, Entry
from kreduce.storage.spool import Spool

_SECONDS = 60  # of silence
_CHUNK = 1 << 20
_HEAD = 256  # bytes
_BY_CONTENT = f"{WITHOUT_RANGES}sha256 "
_AWAY_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_NAMES_DATA = re.compile(r"\.(csv|tsv|jsonl?|ndjson|txt)$", re.IGNORECASE)
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


class Web:
    def stat(self, path: str) -> Entry | None:
        """It asks with GET, since a signed URL is valid for one method alone."""
        try:
            with _errors(path), _get(path, 0, _HEAD) as answer:
                head = answer.read(_HEAD)
                size, version = _size_of(answer), _steady_version(answer)
                takes_ranges, is_encoded = answer.status == 206, _is_encoded(answer, path)
        except FileNotFoundError:
            return None
        if _PAGE.match(head) and _NAMES_DATA.search(without_query(path)):
            problem = "the server sends a web page, such as a login: give the URL of the raw file"
            raise OSError(errno.EINVAL, problem, without_query(path))
        if (
            size is None or is_encoded or not version
        ):  # only the content tells whether it has changed
            with _errors(path), _get(path) as answer:
                digest, size = hashlib.sha256(), 0
                for chunk in _chunks(answer, path):
                    digest.update(chunk)
                    size += len(chunk)
            return Entry(path, size, _BY_CONTENT + digest.hexdigest())
        return Entry(path, size, version if takes_ranges else WITHOUT_RANGES + version)

    def open(self, path: str, known: Entry | None = None, end: int | None = None) -> BinaryIO:
        assert known
        file: io.RawIOBase
        if known.version.startswith(WITHOUT_RANGES):
            file = Spool(_download(known), known.size)
        else:
            file = Download(known.size, end or known.size, partial(_read_version, known))
        return cast(BinaryIO, io.BufferedReader(file))

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        """For a server that takes ranges."""
        assert size
        with _errors(path), _get(path, start, size) as answer:
            if answer.status == 416:
                return b""
            _check_range(answer, path, start)
            return answer.read()


def _read_version(entry: Entry, start: int, size: int) -> memoryview:
    with _errors(entry.path), _get(entry.path, start, size) as answer:
        _check_version(answer, entry)
        _check_range(answer, entry.path, start)
        return memoryview(answer.read())


def _download(entry: Entry) -> Iterator[bytes]:
    """The last chunk comes only once the whole is known to be that version."""
    digest, size = hashlib.sha256(), 0
    by_content = entry.version.startswith(_BY_CONTENT)
    with _errors(entry.path), _get(entry.path) as answer:
        if not by_content:
            _check_version(answer, entry)
        chunks = _chunks(answer, entry.path)
        for chunk in chunks:
            digest.update(chunk if by_content else b"")
            size += len(chunk)
            if size >= entry.size:
                is_same = not by_content or entry.version.endswith(digest.hexdigest())
                if size > entry.size or any(chunks) or not is_same:
                    break
            yield chunk
        raise ChangedError(without_query(entry.path))


@unobserved()
def _get(url: str, start: int = 0, size: int = 0) -> HTTPResponse:
    """A range past the file's end is an answer too, with the status 416."""
    if has_user(url):
        raise OSError(errno.EINVAL, NO_USERS, without_query(url))
    headers = {"User-Agent": "kreduce"}
    if size:
        headers["Range"] = f"bytes={start}-{start + size - 1}"
    request = Request(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), headers=headers)
    try:
        return cast(HTTPResponse, urlopen(request, timeout=_SECONDS))
    except HTTPError as error:
        if error.code != 416:
            raise
        return cast(HTTPResponse, error)


def _is_encoded(answer: HTTPResponse, url: str) -> bool:
    """Some servers send gzip unasked. Of a file called .gz, they only mean that it is one."""
    is_named_so = without_query(url).lower().endswith((".gz", ".gzip", ".tgz"))
    return answer.headers["Content-Encoding"] == "gzip" and not is_named_so


def _chunks(answer: HTTPResponse, url: str) -> Iterator[bytes]:
    content = gzip.GzipFile(fileobj=answer) if _is_encoded(answer, url) else answer
    yield from iter(partial(content.read, _CHUNK), b"")
    if answer.length:  # http.client takes a connection that breaks for the body's end
        raise IncompleteRead(b"", answer.length)


def _size_of(answer: HTTPResponse) -> int | None:
    if answer.status == 200:
        size = answer.headers["Content-Length"] or ""
    else:
        size = (answer.headers["Content-Range"] or "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _version_of(answer: HTTPResponse) -> str:
    return answer.headers["ETag"] or answer.headers["Last-Modified"] or ""


def _steady_version(answer: HTTPResponse) -> str:
    """A time counts whole seconds, so a file that has just changed may do so again unseen."""
    if not answer.headers["ETag"]:
        try:
            now, then = (
                parsedate_to_datetime(answer.headers[h]) for h in ("Date", "Last-Modified")
            )
            return _version_of(answer) if (now - then).total_seconds() > 1 else ""
        except (ValueError, TypeError):
            return ""
    return _version_of(answer)


def _check_version(answer: HTTPResponse, entry: Entry) -> None:
    is_same = _version_of(answer) == entry.version.removeprefix(WITHOUT_RANGES)
    if not is_same or _size_of(answer) not in (None, entry.size):
        raise ChangedError(without_query(entry.path))


def _check_range(answer: HTTPResponse, url: str, start: int) -> None:
    if not (answer.headers["Content-Range"] or "").startswith(f"bytes {start}-"):
        problem = "the server takes some ranges and not others: fetch the file first"
        raise OSError(errno.EINVAL, problem, without_query(url))


@contextmanager
def _errors(url: str) -> Iterator[None]:
    """They never show the query, which may hold a signature."""
    name = without_query(url)
    try:
        yield
    except HTTPError as error:
        said = f"the server answers {error.code} {error.reason}"
        if error.code in (404, 410):
            raise FileNotFoundError(errno.ENOENT, said, name) from None
        if error.code in (401, 403):
            way_out = "give a URL that is public, or signed and not expired"
            raise OSError(errno.EACCES, f"{said}: {way_out}", name) from None
        code = errno.EHOSTUNREACH if error.code in _AWAY_STATUSES else errno.EINVAL
        raise OSError(code, said, name) from None
    except (InvalidURL, ValueError):
        raise OSError(errno.EINVAL, "this is no URL: check its host and port", name) from None
    except (
        URLError,
        HTTPException,
        ConnectionError,
        TimeoutError,
        EOFError,
        ssl.SSLError,
    ) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            way_out = "name its certificate authority in SSL_CERT_FILE"
            raise OSError(errno.EINVAL, f"{cause.verify_message}: {way_out}", name) from None
        raise OSError(errno.EHOSTUNREACH, f"the server fails, with {cause}", name) from None
