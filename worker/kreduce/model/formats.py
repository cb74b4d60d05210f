"""The registry of file formats. It holds only names, so that the spec needs none of their code."""

from typing import TYPE_CHECKING, Literal

# By name: the FileFormat's module below kreduce.formats with its class, and whether it reads,
# writes or both. After a change, run `make generate`.
FORMATS = {
    "lines": ("lines.Lines", "r"),
    "blocks": ("lines.Blocks", "r"),
    "files": ("lines.Files", "r"),
    "bytes": ("lines.Bytes", "r"),
    "warc": ("warc.Warc", "r"),
    "webdataset": ("webdataset.WebDataset", "r"),
    "avro": ("avro.Avro", "r"),
    "orc": ("orc.Orc", "r"),
    "arrow": ("ipc.ArrowIpc", "r"),
    "text": ("lines.TextOutput", "w"),
    "jsonl": ("jsonl.JsonLines", "rw"),
    "csv": ("csv.Csv", "rw"),
    "xlsx": ("xlsx.Xlsx", "rw"),
    "delta": ("delta.Delta", "w"),
    "writer": ("writer.OwnWriter", ""),  # no user names it: it stands for Output(writer=)
    "parquet": ("parquet.Parquet", "rw"),
    "rows": ("by_extension.Rows", "r"),
    "batches": ("by_extension.Batches", "r"),
}
DEFAULT_INPUT, DEFAULT_OUTPUT = "lines", "text"
TABLE_INPUT, TABLE_OUTPUT = "rows", "parquet"  # the defaults for tables
OWN_WRITER = "writer"

if TYPE_CHECKING:
    InputFormat = str
    OutputFormat = str
else:
    InputFormat = Literal[tuple(name for name, (_, use) in FORMATS.items() if "r" in use)]
    OutputFormat = Literal[tuple(name for name, (_, use) in FORMATS.items() if "w" in use)]
