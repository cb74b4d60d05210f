"""The format `delta`, for output: Parquet parts that a Delta table's log lists."""

from collections.abc import Sequence
from typing import Any

from kreduce.arrow.misfit import MisfitError
from kreduce.formats.interface import PartColumns
from kreduce.formats.parquet import Parquet
from kreduce.model.extras import require
from kreduce.model.reasons import Reason, TaskError


class Delta(Parquet):
    has_log = True

    def check_writable(self, schema: Any) -> None:
        require("deltalake", "the format delta")
        if schema is not None:
            import pyarrow as pa

            _stored(pa.struct(schema))

    def fitted_columns(self, own: Any, old: Sequence[Any], by: Sequence[str]) -> PartColumns:
        from kreduce.formats.parquet.schema import PartSchema, fit_to_old

        stored = _stored(fit_to_old(own, old, by).stored)
        return PartSchema(stored, stored)


def _stored(dtype: Any) -> Any:
    from kreduce.formats.delta.types import WAY_OUT, stored_type

    try:
        return stored_type(dtype)
    except MisfitError as error:
        raise TaskError(Reason.INVALID_JOB, f"{error}: {WAY_OUT}") from None
