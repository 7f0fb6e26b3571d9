"""Session start-up: the one place that knows which engine runs the DataFrame code.

PySpark cannot mix a classic session and a Connect one in a process, so a process has one engine: the
first that it asks for.
"""

import hashlib
import os
import re
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from pyspark.sql import SparkSession

from novapay_assets.lake.engine import private_port
from novapay_assets.settings import Settings


@dataclass(frozen=True)
class Engine:
    spark: SparkSession
    # How many files are worth parsing at once.
    parallelism: int
    # Whether Python code on its executors can read landing.
    reads_storage: bool = True
    # Gives the name under which it finds a folder.
    path_to: Callable[[str], str] = str
    # Whether all of it runs on this machine.
    is_local: bool = False


_SAIL = {
    "RUST_LOG": "off",
    # A worker can idle for days between files.
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(10 * 365 * 86_400),
    # Each core has a file of its own to write already.
    "SAIL_PARQUET__ALLOW_SINGLE_FILE_PARALLELISM": "false",
    # Four times the default. Each batch of rows that passes through Python has a fixed cost.
    "SAIL_EXECUTION__BATCH_SIZE": "32768",
}
# gRPC's channels share one connection if their options are equal, so PySpark needs no second one.
_ONE_CONNECTION = [
    # The largest value means never. By default, gRPC disconnects after 30 idle minutes.
    ("grpc.client_idle_timeout_ms", 2**31 - 1),
    # Otherwise `http_proxy` applies to loopback too.
    ("grpc.enable_http_proxy", 0),
]
_CONNECT_SECONDS = 60

_running: list[Engine] = []
_starting = threading.Lock()
# Sail stops when its server is collected, and so do its connection and the hold on its port.
_kept: list[object] = []


def start(settings: Settings) -> Engine:
    with _starting:
        if not _running:
            # PySpark warns about its own use of pandas and Arrow, which no user can act on.
            warnings.filterwarnings("ignore", module="pyspark")
            engine = _chosen(settings)
            engine.spark.conf.set("spark.sql.session.timeZone", "UTC")
            _running.append(engine)
        return _running[0]


def is_running() -> bool:
    return bool(_running)


def on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def _chosen(settings: Settings) -> Engine:
    if settings.engine == "spark":
        return _apache_spark(settings)
    if settings.engine == "databricks" and on_databricks():
        return _provided()
    # Dagster's host uses it with the Databricks engine too, since only small work stays there.
    return _embedded()


def _provided() -> Engine:
    spark = SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()
    # Serverless and standard compute give a Connect session, and keep its Python workers from credentials.
    if ".connect." in type(spark).__module__:
        return Engine(spark, 1, reads_storage=False)
    # A cluster may still be growing, so its cores are not counted.
    return Engine(spark, 64)


@cache
def _links() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="novapay-")


def _plain_path(path: str) -> str:
    """Sail escapes a space or an accent twice, and writes to another folder. It follows a link, though."""
    if "://" in path or re.fullmatch(r"[\w/.-]+", path, re.ASCII):
        return path
    parent, name = os.path.split(path)
    link = Path(_links().name, hashlib.sha256(os.fsencode(parent)).hexdigest()[:16])
    # A cleaner of old temporary files may have taken it from a worker.
    link.parent.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(parent)
    return str(link / name)


def _embedded() -> Engine:
    for name, value in _SAIL.items():
        os.environ.setdefault(name, value)
    # With this on, Sail ignores a condition on a struct's field in some files (DataFusion 24109 and 25268).
    os.environ["SAIL_PARQUET__PUSHDOWN_FILTERS"] = "false"
    # The port is open from the server's start until our connection stands, so the slow imports come first.
    import grpc
    from pysail.spark import SparkConnectServer
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    address = server.listening_address
    assert address
    channels = DefaultChannelBuilder(f"sc://127.0.0.1:{address[1]}", _ONE_CONNECTION)
    channel = channels.toChannel()
    try:
        grpc.channel_ready_future(channel).result(_CONNECT_SECONDS)
    finally:
        _kept.extend([server, channel, private_port.close(address)])
    # This sends `pyspark.sql.functions` to the Connect session, as `SparkSession.builder.remote` would.
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    session = ConnectSession.builder.channelBuilder(channels).create()
    # A lost connection cannot be made again, and PySpark would try for ten minutes with the lake locked.
    session.client.set_retry_policies([])
    spark = cast(SparkSession, session)
    # Otherwise each Column walks the Python stack as it is built.
    spark.conf.set("spark.python.sql.dataFrameDebugging.enabled", "false")
    return Engine(spark, os.cpu_count() or 1, path_to=_plain_path, is_local=True)


def _apache_spark(settings: Settings) -> Engine:
    from novapay_assets.lake.engine.spark import master, session

    return Engine(*session.start(settings), is_local=master.Master(settings.spark.master).is_local)
