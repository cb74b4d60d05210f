"""Starts kreduce or a peer on this machine, in namespaces of its own."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import msgspec

from bench.inputs import CACHE
from bench.results import Reading

ROOT = Path(__file__).parents[1]
JOBS = ROOT / "bench" / "jobs"
KREDUCE = Path(sys.executable).with_name("kreduce")
PEERS = Path(os.environ.get("KREDUCE_BENCH_PEERS") or CACHE / "peers").absolute()
PEER_PACKAGES = ["pyspark", "dask", "ray", "mrjob", "duckdb", "polars", "daft", "tpchgen-cli"]
PEER_PACKAGES += ["aiohttp", "datatrove"]


def run_isolated(command: list[str | Path], work: Path, limit: float) -> Reading:
    """The network has loopback alone, as Spark and Ray open ports and look for cloud services."""
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    unshare += ["--map-root-user"] if os.geteuid() else []
    meter = ["sh", "-c", 'ip link set lo up && exec "$@"', "-", sys.executable, "-m", "bench.meter"]
    environment = {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "TMPDIR": str(work),
        "PYSPARK_PYTHON": str(PEERS / "bin" / "python"),
        "SPARK_LOCAL_DIRS": str(work),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "DO_NOT_TRACK": "1",  # for Daft
        "DAFT_ANALYTICS_ENABLED": "0",
        "DAFT_PROGRESS_BAR": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes Ray use loopback
    }
    with (work / "log").open("wb") as log:
        done = subprocess.run(
            [*unshare, *meter, str(limit), *command],
            cwd=work,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=log,
        )
    if done.returncode:
        sys.exit(f"cannot measure in a namespace, which needs root:\n{(work / 'log').read_text()}")
    return msgspec.json.decode(done.stdout, type=Reading)


@cache
def peer_versions() -> dict[str, str]:
    """Installs the peers if they are missing."""
    python = PEERS / "bin" / "python"
    code = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    ask = [str(python), "-c", code, *PEER_PACKAGES]
    if not python.exists() or subprocess.run(ask, capture_output=True).returncode:
        requirements = ROOT / "bench" / "peers" / "requirements.txt"
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
    return dict(zip(PEER_PACKAGES, subprocess.check_output(ask, text=True).split(), strict=True))
