"""`embed`, with a real ONNX model of three words whose vectors are known."""

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

from tests.apps.test_apps import MANIFESTS
from tests.command import kreduce

VECTORS = {"[PAD]": [9, 9], "tea": [3, 0], "cake": [0, 4]}


def save_model(folder):
    (folder / "onnx").mkdir(parents=True)
    words = tokenizers.models.WordLevel({word: n for n, word in enumerate(VECTORS)}, "[PAD]")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        words (int64[N, T] input_ids) => (float[N, T, 2] found)
        {found = Gather(table, input_ids)}""")
    table = np.array(list(VECTORS.values()), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, folder / "onnx" / "model.onnx")


@pytest.mark.parametrize("copies", [0, 30])
def test_each_text_gets_the_mean_of_its_tokens_at_length_one(tmp_path, copies):
    save_model(tmp_path / "model")
    (tmp_path / "documents").mkdir()
    texts = pa.array(["tea", "tea cake", None] * copies, pa.string())
    pq.write_table(pa.table({"text": texts}), tmp_path / "documents" / "a.parquet")
    flags = "--param", f"model={tmp_path / 'model'}", "--set", "requirements=[]"
    kreduce("run", MANIFESTS / "embed.yaml", *flags, cwd=tmp_path)
    vectors = pq.read_table(tmp_path / "vectors")["vector"]
    assert vectors.type == pa.list_(pa.float32(), 2)
    assert vectors.to_pylist() == [[1, 0], pytest.approx([0.6, 0.8]), None] * copies
