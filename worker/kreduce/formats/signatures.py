"""Tells from a file's first bytes that it is not what the job takes it for, and says what it is.

This only ever refuses a file: it never chooses how one is read.
"""

import codecs
import re
from typing import NoReturn

from kreduce.formats.source import DamagedFileError, bad_input

NOT_TEXT = "is not text: leave it out, or read it with a splitter"

# By compression: its signature, and the extension under which it is read.
_READABLE = {
    "gzip": (rb"\x1f\x8b", ".gz"),
    "bz2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", ".bz2"),
    "xz": (rb"\xfd7zXZ\x00", ".xz"),
    "zstd": (rb"(?:\x50\x2a\x4d\x18.{8})?\x28\xb5\x2f\xfd", ".zst"),
    "lz4": (rb"\x04\x22\x4d\x18", ".lz4"),
    "deflate": (rb"\x78\x9c", ".deflate"),
}
# By format: its signature, its name in a sentence, and the extension by which `rows` knows it.
_TABLES = {
    "parquet": (rb"PAR1\x15", "Parquet", ".parquet"),
    "avro": (rb"Obj\x01.{2,300}avro\.", "Avro", ".avro"),
    "orc": (rb"ORC.{0,8}\x00", "ORC", ".orc"),
    "arrow": (rb"ARROW1\x00\x00|\xff{4}...\x00.\x00{3}", "Arrow", ".arrow"),
}
# By kind: its signature, what the file is, and the extensions under which it is read.
_ARCHIVES = {
    "zip": (rb"PK\x03\x04|PK\x05\x06", "a zip archive or a workbook", ".zip or .xlsx"),
    "tar": (rb".{257}ustar(?:\x0000|  \x00)", "a tar archive", ".tar, or .tar.gz and the like"),
}
# By what the file is: its signature, if it has one, and its extensions.
_UNREADABLE = {
    "a 7z archive": (rb"7z\xbc\xaf\x27\x1c", ".7z"),
    "a RAR archive": (rb"Rar!\x1a\x07", ".rar"),
    "compressed with LZO": (rb"\x89LZO\x00", ".lzo .lzo_deflate"),
    "compressed with Brotli": (None, ".br .brotli"),
    "compressed with compress (.Z)": (rb"\x1f\x9d", ".z"),
    "compressed with lzip or lzma": (rb"LZIP\x01[\x0c-\x1d]", ".lz .lzma"),
    "in Snappy's framing, not Hadoop's": (rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY\x00", ".sz"),
    "in LZ4's legacy frame": (rb"\x02\x21\x4c\x18", ""),
    "a Hadoop SequenceFile": (rb"SEQ[\x04-\x06]", ""),
    "a Feather file of version 1": (rb"FEA1\x00{4}", ""),
    "an old Office file, such as .xls": (rb"\xd0\xcf\x11\xe0", ""),
}
UNREADABLE_EXTENSIONS = {
    extension: what for what, (_, each) in _UNREADABLE.items() for extension in each.split()
}
_SIGNATURES = {
    kind: signature
    for kinds in (_TABLES, _READABLE, _ARCHIVES, _UNREADABLE)
    for kind, (signature, *_) in kinds.items()
    if signature
}
_ANY_SIGNATURE = re.compile(b"|".join(b"(%b)" % each for each in _SIGNATURES.values()), re.DOTALL)

# UTF-32 comes first, since its mark in little-endian order begins with that of UTF-16.
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_WIDE_MARKS = {"\ufeff".encode(encoding): encoding for encoding in _WIDE_ENCODINGS}


def refuse_unreadable(name: str, what: str) -> NoReturn:
    problem = f"is {what}, which kreduce cannot read: unpack or export it, or write a splitter"
    raise bad_input(name, problem)


def check_signature(name: str, head: bytes, expected: str) -> None:
    """Refuses a file that is plainly of another kind than the expected one."""
    if not (found := _ANY_SIGNATURE.match(head)):
        _check_extension(name, head)
        return
    kind = list(_SIGNATURES)[(found.lastindex or 0) - 1]
    if kind == expected:
        return
    if kind in _TABLES:
        _, title, extension = _TABLES[kind]
        advice = f"set input.format (--input-format) to {kind}, or name it {extension} for rows"
        raise bad_input(name, f"is {title}, not {expected}: {advice}")
    if kind in _ARCHIVES:
        _, what, extensions = _ARCHIVES[kind]
        raise bad_input(name, f"is {what}, not {expected}: rename it to end in {extensions}")
    if kind in _READABLE:
        advice = f"give it the extension {_READABLE[kind][1]}, or decompress it"
        raise bad_input(name, f"holds {kind} data, not {expected}: {advice}")
    refuse_unreadable(name, kind)


def _check_extension(name: str, head: bytes) -> None:
    """Refuses a codec that has no signature, unless the file is text, as `example.com.br` is."""
    if what := UNREADABLE_EXTENSIONS.get("." + name.rpartition(".")[2].lower()):
        text = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
        if re.search("[\0-\x08\x0e-\x1f\ufffd]", text):
            refuse_unreadable(name, what)


def check_is_text(name: str, head: bytes, encoding: str) -> None:
    """Refuses what would decode as nonsense, and so perhaps without any error."""
    check_signature(name, head, expected="text")
    given = codecs.lookup(encoding).name.removesuffix("-sig")
    fitting = _fitting_encodings(head)
    set_encoding = "set input.encoding (--encoding) to"
    if fitting and given not in fitting:
        seen = fitting[0]
        raise bad_input(name, f"looks like {seen.upper()}, not {encoding}: {set_encoding} {seen}")
    if head and not fitting and given in ("utf-16", "utf-32"):
        problem = f"lacks the byte order mark of {encoding}: {set_encoding} the one it was saved in"
        raise bad_input(name, problem)
    # Not latin-1, with which Streaming passes any bytes through.
    if given.startswith("cp125") and head.startswith(codecs.BOM_UTF8):
        problem = f"has the byte order mark of UTF-8, so it is not {given}: {set_encoding} utf-8"
        raise bad_input(name, problem)
    if given == "utf-8" and head.count(0) > max(3, len(head) * 0.4):  # NUL is valid UTF-8
        raise DamagedFileError(name, NOT_TEXT)


def _fitting_encodings(head: bytes) -> tuple[str, ...]:
    """The names under which a file is read rightly, if it is plainly UTF-16 or UTF-32."""
    for mark, encoding in _WIDE_MARKS.items():
        if head.startswith(mark):
            return encoding[:-3], encoding
    for encoding in _WIDE_ENCODINGS if b"\0" in head else ():
        text = head.decode(encoding, "replace")
        if len(re.findall("[\t\n\r -\xff]", text)) > max(3, len(text) * 0.6):
            return (encoding,)
    return ()
