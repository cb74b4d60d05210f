"""datatrove's four stages of MinHash, with the bands of the app `clean`.

It gets the cheapest of tokenizers, and does not check the texts' quality as `clean` does.
"""

# mypy: disable-error-code=import-not-found

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.word_tokenizers import WordTokenizer

from bench.peers import CORES


class Spaces(WordTokenizer):  # type: ignore[misc]
    def word_tokenize(self, text: str) -> list[str]:
        return text.split()

    def sent_tokenize(self, text: str) -> list[str]:
        return [text]

    def span_tokenize(self, text: str) -> list[tuple[int, int]]:
        return [(0, len(text))]


def datatrove(job: str, source: str, out: str) -> None:
    config = minhash.MinhashConfig(n_grams=3, num_buckets=14, hashes_per_bucket=9)
    signatures, buckets, copies = (f"{out}/{name}" for name in ("signatures", "buckets", "copies"))
    kept, rejected = (
        JsonlWriter(f"{out}/{name}", compression=None) for name in ("kept", "rejected")
    )
    stages = [
        (CORES, [JsonlReader(source), minhash.MinhashDedupSignature(signatures, config, Spaces())]),
        (config.num_buckets, [minhash.MinhashDedupBuckets(signatures, buckets, config=config)]),
        (1, [minhash.MinhashDedupCluster(buckets, copies, config)]),
        (CORES, [JsonlReader(source), minhash.MinhashDedupFilter(copies, rejected), kept]),
    ]
    for number, (tasks, pipeline) in enumerate(stages):
        options = {"logging_dir": f"{out}/logs/{number}", "start_method": "fork"}
        LocalPipelineExecutor(pipeline, tasks=tasks, workers=min(CORES, tasks), **options).run()
