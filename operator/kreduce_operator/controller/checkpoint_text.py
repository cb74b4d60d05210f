"""The checkpoint as it stands in the status. As text it comes back exactly: 2.0 stays 2.0."""

import base64
import lzma

import msgspec
from msgspec.structs import replace

from kreduce.model.stages import StageKind
from kreduce_operator.controller.checkpoint_v1 import upgrade_checkpoint
from kreduce_operator.scheduler.checkpoint import FORMAT, Checkpoint

# Each stage has its own counters, so a job with very many of both would outgrow etcd.
PACKED_FROM = 256 << 10


def encode(checkpoint: Checkpoint) -> str:
    text = msgspec.json.encode(checkpoint)
    if len(text) > PACKED_FROM:
        packed = base64.b64encode(lzma.compress(text, preset=0)).decode()
        text = msgspec.json.encode({"format": FORMAT, "xz": packed})
    return text.decode()


def decode(text: str) -> Checkpoint:
    """Raises ValueError for what a later kreduce wrote."""
    fields = msgspec.json.decode(text)
    if fields["format"] > FORMAT:
        raise ValueError(f"its status has format {fields['format']}")
    if fields["format"] == 1:
        return _with_kinds(upgrade_checkpoint(fields))
    plain = lzma.decompress(base64.b64decode(fields["xz"])) if "xz" in fields else text
    checkpoint = msgspec.json.decode(plain, type=Checkpoint)
    return _with_kinds(checkpoint) if fields["format"] == 2 else checkpoint


def _with_kinds(old: Checkpoint) -> Checkpoint:
    """Up to format 2, only a stage's name told its kind."""
    nodes = (replace(each, kind=StageKind(each.name.partition("-")[0])) for each in old.graph.nodes)
    return replace(old, format=FORMAT, graph=replace(old.graph, nodes=tuple(nodes)))
