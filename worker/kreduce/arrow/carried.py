"""The types that Arrow's own cannot carry through a shuffle, and how they travel.

An ordered category is a dictionary, which batches do not keep. Another library's extension type is
a class in some processes, and only a note on its field in others. So within a job each is an opaque
type over plain values. `pack` makes those, and `unpack` gives job code and files the usual form.
Code that compares or sorts categories, as `where` and keys do, asks `categories_of` and `ranks`.
"""

import json
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.misfit import InField, MisfitError

NAME, METADATA = b"ARROW:extension:name", b"ARROW:extension:metadata"
POLARS_CATEGORIES = b"_PL_ENUM_VALUES2"  # each as its length in bytes, a semicolon and itself
_VENDOR = "kreduce.carried"
_CATEGORIES = "ordered categories"
_TEXT = pa.string(), pa.large_string(), pa.string_view()


class Extension(NamedTuple):
    name: str
    metadata: str  # its bytes, in Latin-1


def extension_type_of(field: Any) -> Extension | None:
    """In any of its three forms. pyarrow's own extension types need no care, and have none."""
    if found := _carried_by(field.type):
        return found
    if isinstance(dtype := field.type, pa.ExtensionType):
        return Extension(dtype.extension_name, dtype.__arrow_ext_serialize__().decode("latin-1"))
    if NAME in (notes := field.metadata or {}) and not isinstance(dtype, pa.BaseExtensionType):
        return Extension(notes[NAME].decode(), notes.get(METADATA, b"").decode("latin-1"))
    return None


def is_carried(dtype: Any) -> bool:
    return isinstance(dtype, pa.OpaqueType) and dtype.vendor_name == _VENDOR


def describe(dtype: Any) -> str:
    return " ".join(_carried_by(dtype) or ())


def categories_of(dtype: Any) -> Any:
    """The array of a packed column's ordered categories, or None."""
    found = _carried_by(dtype)
    return _categories(found.metadata) if found and found.name == _CATEGORIES else None


def unify_categories(one: Any, other: Any) -> Any:
    """The order that holds both, or text beside plain text. None if neither has categories."""
    own, others = categories_of(one), categories_of(other)
    if own is None or others is None:
        plain = one if own is None else other
        return plain if (own is not None or others is not None) and plain in _TEXT else None
    for few, many, dtype in (own, others, other), (others, own, one):
        if many.filter(pc.is_in(many, few)).equals(few):
            return dtype
    raise MisfitError("its ordered categories differ from one table to the next")


def ranks(array: Any) -> Any:
    """A packed column of categories as their positions, by which it is sorted."""
    storage = array.cast(array.type.storage_type)
    found = pc.index_in(storage, categories_of(array.type))
    if found.null_count > storage.null_count:
        raise MisfitError("a value is not among its ordered categories")
    return found


def pack(batch: Any) -> Any:
    """A record batch with those columns in their opaque types. Raises MisfitError."""
    for at, field in enumerate(batch.schema):
        if getattr(field.type, "ordered", False) or extension_type_of(field):
            with InField(field.name):
                array = _packed(field, batch.column(at))
            batch = batch.set_column(at, pa.field(field.name, array.type, field.nullable), array)
    return batch


def unpack(table: Any, for_job_code: bool = False) -> Any:
    """A table with dictionaries, and with notes or, `for_job_code`, the classes that are known."""
    for at, field in enumerate(table.schema):
        if not (found := _carried_by(field.type)):
            continue
        plain = pa.field(field.name, field.type.storage_type, field.nullable)
        if found.name == _CATEGORIES:
            with InField(field.name):
                plain, array = _as_dictionary(plain, table.column(at))
        else:
            plain = plain.with_metadata(
                {NAME: found.name, METADATA: found.metadata.encode("latin-1")}
            )
            array = table.column(at).cast(plain.type)
            if for_job_code and (known := _with_class(plain, found)).type != plain.type:
                plain, array = known, known.type.wrap_array(array)
        table = table.set_column(at, plain, array)
    return table


def python_values(field: Any, array: Any) -> Any:
    """What stands for an extension's values in rows and in JSON. Raises ValueError."""
    found = extension_type_of(field)
    if not found:
        return array
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if found.name == "pandas.period":
        with suppress(ImportError):
            return _periods_as_text(array, json.loads(found.metadata)["freq"])
    # Text, lists and structs speak for themselves, and so does the geometry of WKB.
    elif found.name == "geoarrow.wkb" or array.type in _TEXT or array.type.num_fields:
        return array
    raise ValueError(f"the column {field.name!r} is of the extension type {found.name}")


def _periods_as_text(ordinals: Any, frequency: str) -> Any:
    pandas = import_module("pandas")
    distinct = ordinals.unique().drop_null()
    texts = [str(pandas.Period(ordinal=n, freq=frequency)) for n in distinct.to_pylist()]
    return pa.array(texts, pa.string()).take(pc.index_in(ordinals, distinct))


def _carried_by(dtype: Any) -> Extension | None:
    return _parsed(dtype.type_name) if is_carried(dtype) else None


@lru_cache(maxsize=256)
def _parsed(type_name: str) -> Extension:
    return Extension(*json.loads(type_name))


@lru_cache(maxsize=256)
def _categories(metadata: str) -> Any:
    return pa.array(json.loads(metadata), pa.string())


def _packed(field: Any, array: Any) -> Any:
    if is_carried(array.type):
        return array
    if isinstance(array, pa.DictionaryArray):
        values = array.dictionary
        if array.type.ordered and values.type in _TEXT:
            values = values.cast(pa.string())
            names = _polars_categories(field) or values.to_pylist()
            return _wrapped(values.take(array.indices), Extension(_CATEGORIES, json.dumps(names)))
        if not (isinstance(values, pa.ExtensionArray) or values.equals(values.sort())):
            raise MisfitError("only text can have an order of categories that is not its own")
        array = values.take(array.indices)
        field = field.with_type(array.type)
    if not (found := extension_type_of(field)):
        return array
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if array.type in (pa.large_binary(), pa.binary_view()):  # as each library has its own
        array = array.cast(pa.binary())
    return _wrapped(array, found)


def _wrapped(array: Any, extension: Extension) -> Any:
    return pa.opaque(array.type, json.dumps(extension), _VENDOR).wrap_array(array)


def _polars_categories(field: Any) -> list[str]:
    """Polars lists them on the field, and its dictionaries may have only some."""
    noted, names, at = (field.metadata or {}).get(POLARS_CATEGORIES, b""), [], 0
    while (end := noted.find(b";", at)) >= 0:
        at = end + 1 + int(noted[at:end])
        names.append(noted[end + 1 : at].decode())
    return names


def _as_dictionary(field: Any, column: Any) -> tuple[Any, Any]:
    categories = categories_of(column.type)
    chunks = [ranks(chunk) for chunk in column.chunks]
    dtype = pa.dictionary(pa.int32(), pa.string(), ordered=True)
    noted = b"".join(b"%d;%b" % (len(n), n) for n in categories.cast(pa.binary()).to_pylist())
    arrays = [pa.DictionaryArray.from_arrays(each, categories, ordered=True) for each in chunks]
    field = field.with_type(dtype).with_metadata({POLARS_CATEGORIES: noted})
    return field, pa.chunked_array(arrays, dtype)


def _with_class(field: Any, extension: Extension) -> Any:
    """Reading a schema turns a note into the class that was registered under its name."""
    if extension.name.startswith("pandas."):
        with suppress(ImportError):
            import_module("pandas.core.arrays.arrow.extension_types")
    return pa.ipc.read_schema(pa.schema([field]).serialize()).field(0)
