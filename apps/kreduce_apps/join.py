"""Joins CSV customers with Parquet orders on the column `on` (customer_id), to a Parquet table.

`sort_values` brings each customer before their orders, so that the orders need not fit in memory.
Where both have a column of one name, the order's is kept.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import kreduce

ON = kreduce.params.get("on", "customer_id")

input_format = "rows"
output_format = "parquet"

Tagged = tuple[bool, dict[str, Any]]  # whether it is an order, and the row


def mapper(path: str, row: dict[str, Any]) -> Iterator[tuple[str, Tagged]]:
    key = row[ON]
    if isinstance(key, float) and key.is_integer():  # pandas stores ids with gaps as floats
        key = int(key)
    if key not in (None, ""):
        is_order = path.lower().endswith((".parquet", ".pq"))
        yield str(key), (is_order, row)  # str, since CSV cells are strings


def sort_values(value: Tagged) -> bool:
    return value[0]


def reducer(key: str, values: Iterable[Tagged]) -> Iterator[tuple[None, dict[str, Any]]]:
    customers = []
    for is_order, row in values:
        if not is_order:
            customers.append(row)
        elif not customers:
            kreduce.count("orders without a customer")
        else:
            for customer in customers:
                yield None, customer | row
