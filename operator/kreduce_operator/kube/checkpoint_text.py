"""The checkpoint as it stands in the status. As text it comes back exactly: 2.0 stays 2.0."""

import base64
import lzma

import msgspec

from kreduce_operator.kube.checkpoint_v1 import upgrade_checkpoint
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
        return upgrade_checkpoint(fields)
    plain = lzma.decompress(base64.b64decode(fields["xz"])) if "xz" in fields else text
    return msgspec.json.decode(plain, type=Checkpoint)
