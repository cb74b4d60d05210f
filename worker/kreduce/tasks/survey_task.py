"""The stage that reads an input's JSON to its end, so that job code gets one schema for all of it.

The plan has seen only the first lines. A task writes a file only if its split has more to tell.
"""

import pyarrow as pa

from kreduce.arrow.widening import widened
from kreduce.model.work import Survey
from kreduce.tasks.bad_records import Skipper
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_reading import InputReader


def survey_split(context: TaskContext, work: Survey) -> None:
    assert work.reading.input is not None
    input = InputReader(context, work.reading.input, as_tables=True, bad_files=Skipper())
    assert input.reader.tables
    found = planned = input.reader.tables.planned
    for piece in input.own_pieces():
        if piece.members or not input.reader.format_of(piece).tells_its_columns:
            for batch in input.read(piece, Skipper()):
                if (own := pa.struct(batch.values[0].schema)) != found:
                    found = widened(found, own)
    if found != planned:
        with context.intermediate_file(context.file_name) as file:
            file.add(pa.schema(found).serialize().to_pybytes())
        context.report.has_written = True
