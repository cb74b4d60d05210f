"""Counts rows, and the length of their texts. All columns are read."""

import pyarrow as pa
import pyarrow.compute as pc

from kreduce import Output, TableStep


def tally(table: pa.Table) -> dict[str, int]:
    texts = table["text"]
    texts = texts.cast(pa.string()) if texts.type == pa.string_view() else texts
    return {"count": len(table), "total": pc.sum(pc.binary_length(texts)).as_py() or 0}


outputs = [Output(TableStep(lambda table: pa.Table.from_pylist([tally(table)])))]
