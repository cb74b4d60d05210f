"""Shares a worker's GPUs out among its task processes."""

import os

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


def devices_of(process: int, processes: int, gpus: int) -> str | None:
    """The value of VISIBLE_DEVICES for one process. More processes than GPUs take turns at them."""
    if not gpus:
        return None
    given = os.environ.get(VISIBLE_DEVICES)
    devices = given.split(",") if given else [str(number) for number in range(gpus)]
    return ",".join(devices[process % len(devices) :: processes])
