"""Makes obstore's client for a bucket, with its timeouts and retries."""

import os
from datetime import timedelta
from functools import lru_cache
from typing import Any

from obstore.store import AzureStore, S3Store

from kreduce.observer import unobserved
from kreduce.storage import s3_client

RETRY_SECONDS = 5  # for one request. The scheduler waits out what lasts longer


@lru_cache(maxsize=64)
@unobserved()
def client_for(
    scheme: str, bucket: str, if_match: str, seconds: int, retries: bool, bulk: bool
) -> S3Store | AzureStore:
    client: Any = {"timeout": timedelta(seconds=seconds)}
    retry: Any = {
        "backoff": {"max_backoff": timedelta(seconds=2)},
        "max_retries": 15 if retries else 0,
        "retry_timeout": timedelta(seconds=RETRY_SECONDS),
    }
    if scheme == "s3":
        return s3_client.connect(bucket, client, retry, if_match, bulk)
    if scheme == "gs":
        variable = f"{s3_client.own_prefix(bucket)}AWS_ENDPOINT_URL=https://storage.googleapis.com"
        raise ValueError(f"gs:// is not offered: write s3://, with an HMAC key and {variable}")
    if scheme != "az":
        raise ValueError(f"{scheme}:// is not offered: write s3://, az:// or a plain path")
    if os.getenv("AZURE_STORAGE_ENDPOINT", "").startswith("http://"):
        client["allow_http"] = True
    return AzureStore(bucket, client_options=client, retry_config=retry)
