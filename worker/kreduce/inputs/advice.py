"""Readers advise on `input.encoding` and the like. In a job with several, that must mean one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.model.reasons import TaskError
from kreduce.model.spec import Spec
from kreduce.model.warnings import reword_warnings

_OPTION = re.compile(
    r"\binput\.(format|encoding|splitSize|delimiter|header|skipRows|quoting|totalRow|dateFormat"
    r"|decimal|sheet|version)\b( \(--[-a-z]+\))?"
)


@contextmanager
def advice_for(spec: Spec, input: str) -> Iterator[None]:
    """A flag such as --encoding would change how the other inputs are read, too."""
    group = f"inputs.{input}" if input else "input"

    def reword(message: str) -> str:
        if len(spec.all_inputs) <= 1:
            return message
        return _OPTION.sub(
            lambda found: f"{group}.{found[1]}{(found[2] and ' (--set)') or ''}", message
        )

    try:
        yield
    except TaskError as error:
        error.message = reword(error.message)
        raise
    finally:
        reword_warnings(reword)
