"""The records of a WARC file, as dicts."""

from collections.abc import Iterator
from typing import Any

from fastwarc.warc import ArchiveIterator, HeaderMap, WarcRecord

from kreduce.formats.damage import refusing_damage
from kreduce.formats.source import MAX_WHOLE_FILE, MisfitValueError, Record, Source
from kreduce.formats.warc.payload import PayloadError, decoded
from kreduce.model.place import Place
from kreduce.model.quantity import show_size

_MAX_HEADERS = 1 << 20
_WAY_OUT = "skip such records with maxBadRecords (--max-bad-records)"


def read_records(source: Source) -> Iterator[Record]:
    with refusing_damage(source, "warc", "WARC") as file:
        records = ArchiveIterator(
            file,
            parse_http=False,
            stream_detect=False,
            max_header_len=_MAX_HEADERS,
        )
        for number, record in enumerate(records, 1):
            size = record.content_length
            # FastWARC takes a length that is missing, or no number, for 0.
            if not (size or (record.headers.get("Content-Length") or "").isdecimal()):
                raise ValueError(f"record {number} has no length")
            # wget puts it in angle brackets, as version 1.0 of the standard did by mistake.
            url = record.headers.get("WARC-Target-URI")
            url = url[1:-1] if url and url[0] + url[-1] == "<>" else url
            try:
                value = _as_dict(record, url)
            except PayloadError as error:
                if file.error:
                    raise
                place = Place(source.name, "record", number)
                source.skip(MisfitValueError(place, f"{error}: {_WAY_OUT}"), url or "")
            else:
                yield number, value, max(size, len(value["body"]))
        if not file.tail.endswith((b"\r\n\r\n", b"\n\n")):
            raise EOFError


def _as_dict(record: WarcRecord, url: str | None) -> dict[str, Any]:
    headers = record.headers
    if record.content_length > MAX_WHOLE_FILE:
        if record.content_length != record.consume():
            raise EOFError
        raise PayloadError(f"a record may have {show_size(MAX_WHOLE_FILE)} bytes")
    http = _http_headers(record) if record.is_http and record.content_length else None
    length, body = record.content_length, record.reader.read()
    if len(body) < length:  # of which FastWARC says nothing
        raise EOFError
    http_headers = {}
    if http is not None:
        if status := http.status_code:
            http_headers[":status"] = str(status)
        http_headers |= _joined(http)
        codings = (*http.get_multiple("Content-Encoding"), *http.get_multiple("Transfer-Encoding"))
        if codings:
            is_partial = "WARC-Truncated" in headers or "WARC-Segment-Number" in headers
            body = decoded(body, ",".join(codings), is_partial)
    return {
        "type": headers.get("WARC-Type"),
        "url": url,
        "date": headers.get("WARC-Date"),
        "headers": _joined(headers),
        "http_headers": http_headers,
        "body": body,
    }


def _http_headers(record: WarcRecord) -> HeaderMap:
    try:
        # With quirks, a line may end with LF alone, as some servers have it.
        record.parse_http(auto_decode="none", max_header_len=_MAX_HEADERS, quirks_mode=True)
    except OSError as error:
        raise PayloadError(f"its HTTP headers cannot be read ({error})") from None
    return record.http_headers


def _joined(headers: HeaderMap) -> dict[str, str]:
    """In the file's order, which FastWARC's own dict does not keep."""
    items = headers.items()
    if len(joined := dict(items)) < len(items):
        joined = {}
        for name, value in items:
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined
