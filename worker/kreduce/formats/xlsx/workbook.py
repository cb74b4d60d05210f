"""Opens a workbook, chooses its sheet, and looks in that sheet's XML for what calamine hides.

calamine takes memory for each cell between a sheet's corners, and ends the process if there is
none. It also reads a formula that was never calculated as an empty cell.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

from zlib_ng import zlib_ng

from kreduce.formats.source import (
    DamagedFileError,
    Source,
    bad_input,
    head_of,
    is_from_content,
    too_large,
)
from kreduce.model.quantity import show_size

MOST_CELLS = 30_000_000  # a sheet's rows times its columns
MOST_XML = 2 << 30  # bytes of a workbook, unpacked
OWN_ROWS = "kreduce.rows"  # a property of the workbooks that kreduce writes
Cell = tuple[int, int]  # its row and column, from 0

_MOST_INDEX = 16 << 20  # bytes of a member that lists others
_CHUNK = 256 << 10  # stays in the processor's cache while it is searched
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_EXPORT = "save the sheet as CSV, and read that"
_ADDRESS = rb"""r=["']([A-Z]+)(\d+)["']"""
_VALUE = re.compile(rb"<(?:\w+:)?(?:v>[^<]|is>|f[ >])")
_FILLED = re.compile(_ADDRESS + rb"[^<>]*+(?<!/)>")
_FAR_OUT = re.compile(rb"""r=["'][A-Z](?:[A-Z]+\d|\d{7})[^<>]*+(?<!/)>""")
_HAS_FORMULA = re.compile(rb"f(?<=[<:]f)[ >/]")
_FORMULA = re.compile(
    rb"<(?:\w+:)?c ([^<>]*+)>\s*<(?:\w+:)?f\b(?:[^<>]*/>|[^<]*+<[^<>]*+>)\s*"
    rb"(?:<(?:\w+:)?(v|is)\b[^<>]*+>([^<]*+))?"
)
_NEGATIVE = re.compile(_ADDRESS + rb"[^<>]*+>(?:<f[^<]*+(?:</f>)?)?<(?:\w+:)?v>-")


class Sheet(NamedTuple):
    name: str
    member: str  # of the archive
    is_hidden: bool


class Findings(NamedTuple):
    uncalculated: set[Cell]  # whose formulas were never calculated
    may_have_merges: bool


@contextmanager
def opened(source: Source) -> Iterator["Workbook"]:
    """The errors of zipfile and calamine within the block are the file's."""
    # calamine reads all of it anyway, and both would take an error of the storage for damage.
    file, most = io.BytesIO(), f"a workbook may have {show_size(MOST_XML)} bytes: {_EXPORT}"
    source.file.seek(0)
    while data := source.file.read(_CHUNK):
        if max(source.piece.size, file.tell() + len(data)) > MOST_XML:
            raise too_large(source.name, most)
        file.write(data)
    if head_of(file).startswith(_OLD_OFFICE):
        raise bad_input(
            source.name,
            "is encrypted, or is an old .xls file: open it in Excel, and save it as .xlsx with no"
            " password or protection label",
        )
    try:
        with zipfile.ZipFile(file) as archive:
            yield Workbook(source.name, archive)
    except Exception as error:
        if not is_from_content(error):
            raise
        cause = str(error).partition("\n")[0][:200]
        problem = f"not a whole workbook, or an invalid one ({cause}): replace it or leave it out"
        raise DamagedFileError(source.name, problem) from None


class Workbook:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self._name = name
        self._archive = archive
        members = [each for each in archive.infolist() if not each.filename.startswith("xl/media/")]
        # zipfile reads no more than a member claims to hold.
        if sum(each.file_size for each in members) > MOST_XML:
            raise too_large(name, f"a workbook may unpack to {show_size(MOST_XML)}: {_EXPORT}")
        self._index_member = next(
            iter(self._links("", "officeDocument").values()), "xl/workbook.xml"
        )
        self._index = self._parsed(self._index_member)

    def _parsed(self, member: str) -> ElementTree.Element:
        with self._archive.open(member) as file:
            return ElementTree.fromstring(file.read(_MOST_INDEX))

    def _links(self, member: str, kind: str) -> dict[str, str]:
        """The members of one kind to which a member refers, by their ids."""
        folder, name = posixpath.split(member)
        if (links := posixpath.join(folder, f"_rels/{name}.rels")) not in self._archive.namelist():
            return {}
        return {
            each.get("Id", ""): posixpath.normpath(
                posixpath.join("/", folder, each.get("Target", ""))
            )[1:]
            for each in self._parsed(links)
            if each.get("Type", "").endswith(f"/{kind}")
        }

    def _sheets(self) -> Iterator[Sheet]:
        """Those with cells, and not charts."""
        if not (links := self._links(self._index_member, "worksheet")):
            raise ValueError("it has no worksheet")
        for each in self._index.iterfind(".//{*}sheet"):
            link = next((value for key, value in each.items() if key.endswith("}id")), "")
            if link in links:
                is_hidden = each.get("state", "visible") != "visible"
                yield Sheet(each.get("name", ""), links[link], is_hidden)

    def choose(self, wanted: str | None) -> Sheet | None:
        """The sheet of that name, or else the only one that shows data."""
        sheets = list(self._sheets())
        for sheet in sheets if wanted else ():
            if sheet.name.casefold() == str(wanted).casefold():
                return sheet
        if not wanted:
            sheets = [each for each in sheets if any(map(_VALUE.search, self._chunks(each)))]
            shown = [each for each in sheets if not each.is_hidden]
            if len(shown) == 1 or not sheets:
                return next(iter(shown), None)
        names = ", ".join(f"{each.name!r}{' (hidden)' * each.is_hidden}" for each in sheets)
        problem = f"has no sheet {wanted!r}, only" if wanted else "has data in the sheets"
        raise bad_input(self._name, f"{problem} {names:.300}: name one with input.sheet (--sheet)")

    def _chunks(self, sheet: Sheet) -> Iterator[bytes]:
        """The sheet's XML, cut after cells."""
        with self._archive.open(sheet.member) as file:
            if self._archive.getinfo(sheet.member).compress_type == zipfile.ZIP_DEFLATED:
                vars(file)["_decompressor"] = zlib_ng.decompressobj(-15)  # over twice as fast
            rest = b""
            while data := file.read(_CHUNK):
                data = rest + data
                end = data.rfind(b"</c>") + 4
                end = end if end > 3 else data.rfind(b":c>") + 3  # its tags may have a prefix
                end = end if end > 2 else max(data.rfind(b"<"), len(data) - 256)
                yield data[:end]
                rest = data[end:]
            yield rest

    def check(self, sheet: Sheet) -> Findings:
        """Refuses too large a sheet."""
        height, width, may_have_merges = 0, 1, False
        blank: set[Cell] = set()
        zeros: set[Cell] = set()
        # XlsxWriter stores 0 for every formula, and asks Excel to calculate them on opening.
        calculation = self._index.find("{*}calcPr")
        zeros_are_blank = calculation is not None and calculation.get("fullCalcOnLoad") == "1"
        for chunk in self._chunks(sheet):
            may_have_merges = may_have_merges or b"mergeCell" in chunk
            if (height or _FAR_OUT.search(chunk)) and (found := _FILLED.findall(chunk)):
                columns, rows = map(set, zip(*found, strict=True))
                height = max(height, *(int(row[:12]) for row in rows))
                width = max(width, *(_column_number(column) + 1 for column in columns))
                if height * width > MOST_CELLS:
                    raise too_large(
                        self._name,
                        f"the sheet {sheet.name!r} reaches over {height:,} rows and {width:,}"
                        f" columns, and may have {MOST_CELLS:,} cells: clear those that lie far"
                        f" out, or {_EXPORT}",
                    )
            for attributes, tag, value in (
                _FORMULA.findall(chunk) if _HAS_FORMULA.search(chunk) else ()
            ):
                is_text = tag == b"is" or (tag and b't="str"' in attributes)
                if (value or is_text) and value != b"0":
                    zeros_are_blank = False
                elif (zeros_are_blank or not value) and (at := re.search(_ADDRESS, attributes)):
                    (zeros if value else blank).add(_cell(*at.groups()))
        return Findings(blank | zeros if zeros_are_blank else blank, may_have_merges)

    def load(self, sheet: Sheet, with_merges: bool) -> Any:
        """As a CalamineSheet. For its merged cells, calamine parses it a second time."""
        from python_calamine import load_workbook

        assert self._archive.fp
        self._archive.fp.seek(0)
        with load_workbook(self._archive.fp) as book:
            return book.get_sheet_by_name(sheet.name, load_merged_cells=with_merges)

    def total_rows(self, sheet: Sheet) -> Iterator[tuple[Cell, Cell]]:
        """The first and last cell of each Total Row that the sheet's tables have."""
        for table in map(self._parsed, self._links(sheet.member, "table").values()):
            if table.get("totalsRowCount") == "1":
                corners = re.findall(rb"([A-Z]+)(\d+)", table.get("ref", "").encode())
                (_, left), (bottom, right) = (_cell(*corner) for corner in corners)
                yield (bottom, left), (bottom, right)

    def negative_cells(self, sheet: Sheet) -> Iterator[Cell]:
        return (_cell(*found) for c in self._chunks(sheet) for found in _NEGATIVE.findall(c))

    def own_rows(self) -> int | None:
        """The number of rows, if kreduce wrote it. Programs that save it anew keep the property."""
        members = self._archive.namelist()
        if "docProps/custom.xml" not in members or "xl/sharedStrings.xml" in members:
            return None
        if self._parsed("docProps/app.xml").findtext("{*}AppVersion") != "12.0000":  # XlsxWriter's
            return None
        properties = self._parsed("docProps/custom.xml")
        counts = ("".join(each.itertext()) for each in properties if each.get("name") == OWN_ROWS)
        return next((int(count) for count in counts if count.isdecimal()), None)


def own_rows(file: BinaryIO) -> int | None:
    with zipfile.ZipFile(file) as archive:
        return Workbook("a part", archive).own_rows()


def address(cell: Cell) -> str:
    """Such as B7."""
    letters, number = "", cell[1] + 1
    while number:
        number, letter = divmod(number - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{cell[0] + 1}"


def _cell(letters: bytes, digits: bytes) -> Cell:
    return int(digits[:12]) - 1, _column_number(letters)


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters[:8]:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
