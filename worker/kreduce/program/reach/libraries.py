"""Whether code that is not at hand may read the job's counters or side data."""

import sys
from collections.abc import Iterable

# Any other package might look at them.
_LIBRARIES_THAT_IGNORE_SIDE_DATA = {
    "kreduce",
    "pyarrow",
    "polars",
    "duckdb",
    "pandas",
    "numpy",
    "mrjob",
}


def imports_unknown_package(own_modules: Iterable[str], imported: Iterable[str]) -> bool:
    own = {part for name in own_modules for part in name.split(".")}
    harmless = _LIBRARIES_THAT_IGNORE_SIDE_DATA | sys.stdlib_module_names | own
    return not harmless.issuperset(imported)
