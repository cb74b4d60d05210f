"""Adds the column `vector` to a table of texts, with a sentence model in ONNX form.

It needs the packages onnxruntime and tokenizers. Parameters: `model`, a folder with tokenizer.json
and onnx/model.onnx; `column` (text); `tokens` (256), after which a text is cut. A vector is the
mean over the text's tokens, at length 1. It is null for a row with no text.
"""

import os
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import kreduce
from kreduce import Output, TableStep

COLUMN = kreduce.params.get("column", "text")
TOKENS = int(kreduce.params.get("tokens", "256"))
PROVIDERS = "CUDAExecutionProvider", "CPUExecutionProvider"  # the first needs onnxruntime-gpu


@cache
def load(folder: str) -> tuple[Any, Any]:
    """Once in each process, and only in those that call the mapper."""
    import onnxruntime
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(TOKENS), tokenizers.Padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))  # the task's share
    providers = [each for each in PROVIDERS if each in onnxruntime.get_available_providers()]
    model = onnxruntime.InferenceSession(f"{folder}/onnx/model.onnx", options, providers)
    return tokenizer.compile(), model


def embed(table: pa.Table) -> pa.Table:
    tokenizer, model = load(kreduce.params["model"])
    texts = table[COLUMN].cast(pa.string()).combine_chunks()
    # Any text stands in for none, since only a run shows the vectors' width.
    encoded = tokenizer.encode_batch(pc.fill_null(texts, "").to_pylist() or ["any"])
    mask = np.array([each.attention_mask for each in encoded], np.int64)
    kreduce.count("texts at the token limit", int((mask.sum(axis=1) == TOKENS).sum()))
    ids = np.array([each.ids for each in encoded], np.int64)
    given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    tokens = model.run(None, {each.name: given[each.name] for each in model.get_inputs()})[0]
    sums = (tokens * mask[..., None].astype(np.float32)).sum(axis=1)[: len(table)]
    units = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)
    vectors = pa.FixedSizeListArray.from_arrays(units.ravel(), units.shape[1], mask=texts.is_null())
    return table.append_column("vector", vectors)


# A worker is one process with one copy of the model, whatever the job's other workers are.
vectors = TableStep(embed, batch_rows=32, name="embed", resources={"memory": "2Gi"}, processes=1)
outputs = [Output(vectors)]
