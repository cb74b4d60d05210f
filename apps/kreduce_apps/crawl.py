"""Turns a web crawl into clean text without copies, as Parquet with `url`, `date` and `text`.

It reads WARC or WET files, and needs the package Resiliparse. Of each HTML page with the status
200 it takes the main content, and goes on as the app `clean` does, with the same parameters.
Counters say why pages were dropped.
"""

from collections.abc import Iterable, Iterator
from email.message import Message
from typing import Any

import pyarrow as pa
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

import kreduce
from kreduce import Input, Output, Step
from kreduce_apps import clean


def text_of(response: dict[str, Any]) -> str | None:
    headers = {name.lower(): value for name, value in response["http_headers"].items()}
    content = Message()
    # A header that was sent twice has both values, with a comma between them.
    content["Content-Type"] = headers.get("content-type", "").partition(",")[0]
    is_html = content.get_content_type() in ("text/html", "application/xhtml+xml")
    if headers.get(":status") != "200" or not is_html:
        return None
    body, charset = response["body"], content.get_content_charset("")
    encoding = charset and map_encoding_to_html5(charset, fallback_utf8=False)
    encoding = encoding or detect_encoding(body, from_html_meta=True) or "utf-8"
    html = bytes_to_str(body, encoding)
    return extract_plain_text(html, main_content=True, alt_texts=False, list_bullets=False)


def unless_rejected(pairs: Iterable[Any]) -> Iterator[Any]:
    """`clean` sends what it rejects to a tag, and counts it."""
    return (pair for pair in pairs if isinstance(pair, tuple))


def extract(path: str, record: dict[str, Any]) -> Iterator[Any]:
    if record["type"] == "conversion":  # the text of a WET file
        text: str | None = record["body"].decode(errors="replace")
    elif record["type"] != "response":
        return
    elif (text := text_of(record)) is None:
        kreduce.count("not a page")
        return
    page = {"url": record["url"], "date": record["date"], clean.FIELD: text}
    yield from unless_rejected(clean.check(path, page))


def sift(id: clean.Id, pages: Iterable[clean.Document], marks: Iterable[None]) -> Iterator[Any]:
    yield from unless_rejected(clean.sift(id, pages, marks))


good = Step(extract, source=Input(format="warc"))
copies = Step(clean.to_bands, clean.mark_shorter, source=good, sort_values=True)
kept = Step(reducer=sift, source=[good, copies])
schema = pa.schema([(name, pa.string()) for name in ("url", "date", clean.FIELD)])
outputs = [Output(kept, format="parquet", schema=schema)]
