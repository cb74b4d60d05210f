"""`clicks` as a TableStep. The files have no header, so the job is given the columns' names."""

import pyarrow as pa

from kreduce import Input, Output, TableStep

KEYS = ["page", "country"]


def totals(clicks: pa.Table) -> pa.Table:
    return clicks.group_by(KEYS).aggregate([([], "count_all"), ("size", "sum"), ("ms", "max")])


clicks = Input(format="csv", schema=pa.schema({"ms": pa.int64(), "size": pa.int64()}))
outputs = [Output(TableStep(reducer=totals, source=clicks, by=KEYS), format="text")]
