"""What a Delta table's log says of a part, so that readers can leave it out."""

import json
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

_COLUMNS = 32  # as in Spark
_LONGEST = 256  # characters


def statistics_of(file: BinaryIO) -> str:
    """From the part's footer. Floats have no bounds, since those in the footer leave NaN out."""
    part = pq.ParquetFile(file)
    footer, least, most, nulls = part.metadata, {}, {}, {}
    leaves = {path[0]: at for at, path in enumerate(part.reader.column_paths) if len(path) == 1}
    for field in (each for each in list(part.schema_arrow)[:_COLUMNS] if each.name in leaves):
        groups = range(footer.num_row_groups)
        found = [footer.row_group(at).column(leaves[field.name]).statistics for at in groups]
        if not all(each is not None and each.has_null_count for each in found):
            continue
        nulls[field.name] = sum(each.null_count for each in found)
        filled = [each for each in found if each.num_values]
        if filled and all(each.has_min_max for each in filled):
            low, high = min(each.min_raw for each in filled), max(each.max_raw for each in filled)
            with suppress(OverflowError, UnicodeError):  # such as a date past the year 9999
                if bounds := _bounds(field.type, low, high):
                    least[field.name], most[field.name] = bounds
    return json.dumps(
        {"numRecords": footer.num_rows, "minValues": least, "maxValues": most, "nullCount": nulls}
    )


def _bounds(dtype: Any, low: Any, high: Any) -> list[Any] | None:
    if pa.types.is_integer(dtype):
        return [low, high]
    if pa.types.is_string(dtype) and max(len(low), len(high)) <= _LONGEST:
        return [low.decode(), high.decode()]
    if pa.types.is_date32(dtype):
        return [str(date(1970, 1, 1) + timedelta(days)) for days in (low, high)]
    if pa.types.is_timestamp(dtype):  # in whole milliseconds, which must enclose the values
        ends = (
            datetime(1970, 1, 1) + timedelta(milliseconds=n)
            for n in (low // 1000, -(-high // 1000))
        )
        return [end.isoformat("T", "milliseconds") + "Z" * bool(dtype.tz) for end in ends]
    return None
