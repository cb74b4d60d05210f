"""obstore's errors, as OSErrors of one line that say what to do and show no secret.

obstore gives only text, which also holds the key, and a key may be `SlowDown/part-00403`. So the
text is first taken apart, and an error's meaning comes from the answer's status and code.
"""

import errno
import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from kreduce.observer import unobserved
from kreduce.storage.s3_client import SET_CREDENTIALS, own_prefix

_ODD_KEY = "a key with an empty, . or .. part cannot be read: rename it, or leave it out by a glob"
_REQUEST = re.compile(r"Error performing [A-Z]+ (\S+) in [\d.]+\w?s(?:, after [^-]*)? - ")
_AWAY_STATUSES = (408, 429, 500, 502, 503, 504)
_AWAY_CODES = ("InternalError", "RequestTimeout", "ServiceUnavailable", "SlowDown")


class Answer(NamedTuple):
    """What the text of an error says about its request."""

    url: str = ""
    cause: str = ""  # in obstore's words, without the key and the body
    status: int = 0
    code: str = ""  # of the body's <Error>
    document: str = ""  # the name of the body's top element


class BucketError(OSError):
    answer = Answer()


def answer_of(error: OSError) -> Answer:
    return error.answer if isinstance(error, BucketError) else Answer()


def is_odd_key(error: OSError) -> bool:
    return error.strerror == _ODD_KEY


def is_past_the_end(error: OSError) -> bool:
    """S3 refuses a range that starts there."""
    answer = answer_of(error)
    said = re.search("Wanted range starting|when range requested", answer.cause)
    return answer.status == 416 or answer.code == "InvalidRange" or bool(said)


def is_not_implemented(error: OSError) -> bool:
    return answer_of(error).status == 501 or answer_of(error).code == "NotImplemented"


def misleads_obstore(path: str) -> bool:
    """obstore takes any answer with one of these words for an error, and some answers hold keys."""
    return "SlowDown" in path or "InternalError" in path


def unconfirmed(what: str, path: str) -> OSError:
    """The error for an answer 200 whose body was cut off or held an error. That usually passes."""
    return OSError(errno.EHOSTUNREACH, f"the server accepts {what}, but does not make it", path)


@unobserved()
def as_os_error(error: Exception, path: str) -> OSError:
    text = str(error)
    answer, line = _take_apart(text)
    if answer.code in ("NoSuchBucket", "ContainerNotFound"):
        what = "container" if path.startswith("az://") else "bucket"
        return OSError(errno.ENXIO, f"there is no such {what}: check its name, or make it", path)
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "No such object", path)
    odd_key = "empty path segment|illegal character sequence|Could not parse path"
    if not answer.url and re.search(odd_key, text):
        return OSError(errno.EINVAL, _ODD_KEY, path)
    if answer.cause.startswith("Got invalid multipart response"):
        return unconfirmed("an upload", path)
    failure = BucketError(*_explain(answer, line, text, path), path)
    failure.answer = answer
    return failure


def _explain(answer: Answer, line: str, text: str, path: str) -> tuple[int, str]:
    prefix, url = own_prefix(path.split("/")[2]), urlsplit(answer.url)
    is_denied = answer.status in (401, 403) or answer.code == "AccessDenied"
    lacks_identity = url.path == "/latest/api/token"  # the instance's metadata service failed
    if is_denied or lacks_identity or re.search("credentials for|Account must", answer.cause):
        way_out = f"{SET_CREDENTIALS}, with rights to this bucket ({prefix}AWS_* are for it alone)"
        if path.startswith("az://"):
            way_out = "set AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or an identity"
        return errno.EACCES, f"{line}: {way_out}"
    is_redirect = answer.code.endswith("Redirect") or "Received redirect" in answer.cause
    if answer.status in (301, 307) or is_redirect:
        way_out = f"check AWS_ENDPOINT_URL and AWS_REGION ({prefix}AWS_REGION is for it alone)"
        return errno.EINVAL, f"{line}: {way_out}"
    has_no_answer = "HTTP error" in answer.cause
    # Only the dump of Rust's error, after the first line, tells why there is none.
    if has_no_answer and re.search(r"InvalidCertificate\(|InvalidContentType,?\n", text):
        way_out = "the TLS handshake failed: check AWS_ENDPOINT_URL and AWS_CA_BUNDLE"
        return errno.EINVAL, f"{line}: {way_out}"
    if has_no_answer or answer.status in _AWAY_STATUSES or answer.code in _AWAY_CODES:
        server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if url.netloc else "the server"
        said = re.search("(HTTP error|status code:).*", answer.cause)
        why = ": ".join(filter(None, [said and _hide_secrets(said[0]), answer.code]))
        return errno.EHOSTUNREACH, f"{server} fails, with {why}"
    return errno.EINVAL, line


def _take_apart(text: str) -> tuple[Answer, str]:
    """Returns the answer, and a line for people. Bodies stay out: they echo keys and tokens."""
    request = _REQUEST.search(text)
    rest = text[request.end() :] if request else re.sub(r"^Generic \w+ error: ", "", text)
    cause = re.split(r"[<{\n]", rest)[0].strip(": ")
    status = re.match(r"Server returned non-2xx status code: (\d+)", cause)
    code = re.search(r"<Code>(\w+)</Code>", rest)
    document = re.search(r"<(\w+)", rest)
    answer = Answer(
        request[1] if request else "",
        cause,
        int(status[1]) if status else 0,
        code[1] if code else "",
        document[1] if document else "",
    )
    line = _hide_secrets((request[0] if request else "") + cause)
    return answer, f"{line}: {answer.code}" if answer.code else line


def _hide_secrets(text: str) -> str:
    """STS has its token in the URL."""
    text = re.sub(r"(?<=://)[^/\s]*@|\?\S*", "", text)
    for name, secret in os.environ.items():
        if re.search("(AWS|AZURE)_.*(KEY|TOKEN|SECRET)", name) and len(secret) > 3:
            text = text.replace(secret, "***")
    return text
