from tests.storage.conftest import aws, bucket, own_process_state, server  # noqa: F401
