"""Five small functions on lineitem: as five TableSteps or, with `steps=1`, in one mapper."""

import pyarrow as pa
import pyarrow.compute as pc

import kreduce
from kreduce import Input, Output, TableStep


def drop_small(items: pa.Table) -> pa.Table:
    return items.filter(pc.greater(items["l_quantity"].cast("double"), 2))


def add_net(items: pa.Table) -> pa.Table:
    share = pc.subtract(1, items["l_discount"].cast("double"))
    return items.append_column("net", pc.multiply(items["l_extendedprice"].cast("double"), share))


def add_year(items: pa.Table) -> pa.Table:
    return items.append_column("year", pc.year(items["l_shipdate"]))


def add_note(items: pa.Table) -> pa.Table:
    return items.append_column("note", pc.utf8_upper(items["l_comment"]))


def choose(items: pa.Table) -> pa.Table:
    return items.select(["l_orderkey", "year", "net", "note"])


def all_five(items: pa.Table) -> pa.Table:
    return choose(add_note(add_year(add_net(drop_small(items)))))


amounts = ["l_quantity", "l_extendedprice", "l_discount"]
last: Input | TableStep = Input(columns=["l_orderkey", "l_shipdate", "l_comment", *amounts])
five = [drop_small, add_net, add_year, add_note, choose]
for mapper in [all_five] if kreduce.params["steps"] == "1" else five:
    last = TableStep(mapper, source=last)
outputs = [Output(last)]
