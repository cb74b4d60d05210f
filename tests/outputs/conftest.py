from tests.jobs.conftest import own_process_state  # noqa: F401
