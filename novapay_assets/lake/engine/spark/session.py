"""Starts Apache Spark with Delta Lake: locally, on a standalone cluster, or through a Connect server."""

import atexit
import logging
import os
import re
import shutil
import sys
import tempfile
import time
import zipfile
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

import novapay_assets
from novapay_assets.errors import NovapayError
from novapay_assets.lake.engine.spark.jars import Jars, delta_package
from novapay_assets.lake.engine.spark.master import Master, find_java
from novapay_assets.settings import Settings

# How many tasks to use on a cluster. Its size is unknown at the start, and is never known through Connect.
# Extra tasks cost little.
CLUSTER_TASKS = 16
EXECUTOR_WAIT_SECONDS = 300
# In one small pass, the JVM's optimizing compiler costs more time than it saves.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseParallelGC"

# These can be set on a running session, so they apply on a Connect server too.
_SESSION = {
    # The default, INT96, carries no time zone for other readers.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # A table's log is small. The default reads it with 50 tasks.
    "spark.databricks.delta.snapshotPartitions": "1",
}
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_DRIVER = {
    "spark.app.name": "novapay",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.driver.memory": "3g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # Spark renders each query's plan as text for the UI, even when the UI is off.
    "spark.sql.ui.explainMode": "simple",
    # Over rows of 50 columns, this costs more planning than it saves work.
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.log.level": "ERROR",
    # Every query on a Delta table generates nearly the same code. These two settings let Spark reuse it.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",
}
_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}

log = logging.getLogger(__name__)


def _one_machine(cores: int) -> dict[str, str]:
    """Returns settings for a single machine.

    Spark's defaults suit a cluster: they assume a trusted network, and use hundreds of tasks for a few rows.
    """
    return {
        # Otherwise any process on this host could use the driver's ports. Spark generates the secret.
        "spark.authenticate": "true",
        # Shuffle files contain rows, and by default every account on the host can read them.
        "spark.local.dir": _private_folder(),
        "spark.sql.shuffle.partitions": str(cores),
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(cores),
        "spark.driver.extraJavaOptions": QUICK_JVM,
        # By default a day's file has one row group, and so keeps one core busy.
        "spark.hadoop.parquet.block.size": str(4 * 2**20),
        "spark.sql.files.openCostInBytes": "100000",
    }


def _gcs_connector() -> dict[str, str]:
    """Returns settings for Google's connector, with the other clients' credentials or emulator."""
    connector = {
        "spark.hadoop.fs.gs.impl": "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem",
        "spark.hadoop.fs.AbstractFileSystem.gs.impl": "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFS",
        "spark.hadoop.fs.gs.auth.type": "APPLICATION_DEFAULT",
    }
    from novapay_assets.lake.storage.gcs.access import emulator

    if host := emulator():
        connector["spark.hadoop.fs.gs.auth.type"] = "UNAUTHENTICATED"
        connector["spark.hadoop.fs.gs.storage.root.url"] = f"{host}/"
        connector["spark.hadoop.fs.gs.client.type"] = "HTTP_API_CLIENT"
    return connector


def jars(settings: Settings) -> Jars:
    # Landing is read by Python, so only the lake needs the connector.
    return Jars(settings.lake.startswith("gs://"), settings.spark.config)


def configuration(settings: Settings) -> dict[str, str]:
    """Returns the settings for a driver in this process. The user's `spark.config` overrides ours."""
    master, needed = Master(settings.spark.master), jars(settings)
    config = {"spark.master": master.url} | _SESSION | DELTA | _DRIVER
    if master.is_on_this_machine:
        config |= _LOOPBACK
    if master.is_local:
        config |= _one_machine(os.cpu_count() or 1)
    if needed.with_gcs:
        config |= _gcs_connector()
    if host := os.environ.get("STORAGE_EMULATOR_HOST"):
        config["spark.executorEnv.STORAGE_EMULATOR_HOST"] = host
    return config | settings.spark.config | needed.settings()


def pack(folder: str) -> str:
    """Zips this package into the folder, so that executors need not install it. Returns the zip's path."""
    package = Path(novapay_assets.__file__).parent
    target = Path(folder, f"{package.name}.zip")
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(package.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                archive.write(path, path.relative_to(package.parent))
    return str(target)


def why_it_failed(output: str) -> str:
    """Returns the lines of the JVM's output that say what went wrong, without stack traces."""
    lines = [
        line.strip()
        for line in output.splitlines()
        if line.strip() and not re.match(r"\s+(at |\.\.\.)", line)
    ]
    relevant = [
        line for line in lines if re.search(r"error|exception|invalid|unrecognized", line, re.IGNORECASE)
    ]
    return "\n".join(f"  {line[:300]}" for line in list(dict.fromkeys(relevant or lines[-3:]))[:6])


def _launch(config: dict[str, str]) -> SparkContext:
    """Starts the JVM. Its output is shown only if it fails to start, or if NOVAPAY_DEBUG is set."""
    conf = SparkConf(loadDefaults=False).setAll(list(config.items()))
    with tempfile.TemporaryFile("a+", errors="replace") as output:
        streams = sys.__stderr__ if os.environ.get("NOVAPAY_DEBUG") else output
        try:
            return SparkContext(
                conf=conf, gateway=launch_gateway(conf, {"stdout": streams, "stderr": streams})
            )
        except Exception as error:
            output.seek(0)
            raise NovapayError(
                f"Spark did not start:\n{why_it_failed(output.read() or str(error))}\n"
                "Check Java, and [spark] in novapay.toml. NOVAPAY_DEBUG=1 shows all that Spark printed."
            ) from error


def _await_executor(context: SparkContext, master: Master) -> None:
    """Waits for an executor. With none, the first query would hold the writer's lock for ever."""
    if context.getConf().get("spark.dynamicAllocation.enabled", "false").lower() == "true":
        return
    deadline = time.monotonic() + EXECUTOR_WAIT_SECONDS
    # The list includes the driver.
    while len(context.statusTracker().getExecutorInfos()) < 2:
        if time.monotonic() > deadline:
            context.stop()
            raise NovapayError(
                f"{master} gave no executor in {EXECUTOR_WAIT_SECONDS} s. Check that it has workers with "
                "free cores and memory, and that they reach this host (spark.driver.host in spark.config)."
            )
        time.sleep(0.2)


def _start_driver(settings: Settings, master: Master) -> SparkSession:
    """Starts a Spark driver in this process."""
    find_java()
    # A parent process that uses the embedded engine passes this variable on.
    os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)
    # PySpark reads the executors' Python from the environment alone.
    if python := settings.spark.config.get("spark.pyspark.python"):
        os.environ["PYSPARK_PYTHON"] = python
    if master.is_on_this_machine:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    needed = jars(settings)
    if must_fetch := not needed.cached():
        log.info("Fetching Spark's jars from Maven Central. This is done once.")
    context = _launch(configuration(settings))
    if must_fetch:
        found = context.getConf().get("spark.jars", "").split(",")
        own = settings.spark.config.get("spark.jars", "")
        paths = [unquote(urlsplit(jar).path) for jar in found]
        needed.remember([path for path in paths if Path(path).name not in own])
    if not master.is_local:
        _await_executor(context, master)
        context.addPyFile(pack(_private_folder()))
    return SparkSession.builder.getOrCreate()


@cache
def _private_folder() -> str:
    """Returns a temporary folder that other accounts cannot read.

    It lasts as long as the process, because an executor that joins late still needs the zipped package in it.
    """
    folder = tempfile.mkdtemp(prefix="novapay-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _connect(settings: Settings, master: Master) -> SparkSession:
    """Opens a session on a Spark Connect server."""
    # Otherwise the server keeps the session, with its Python workers, for an hour.
    os.environ.setdefault("SPARK_CONNECT_RELEASE_SESSION_ON_EXIT", "true")
    spark = SparkSession.builder.remote(master.url).getOrCreate()
    if "DeltaSparkSessionExtension" not in (spark.conf.get("spark.sql.extensions", "") or ""):
        raise NovapayError(
            f"The server at {master} has no Delta Lake. Start it with --packages {delta_package()}, "
            f"and with {' and '.join(f'--conf {key}={value}' for key, value in DELTA.items())}."
        )
    for key, value in (_SESSION | settings.spark.config).items():
        if key != "spark.default.parallelism":
            spark.conf.set(key, value)
    spark.addArtifacts(pack(_private_folder()), pyfile=True)
    return spark


def start(settings: Settings) -> tuple[SparkSession, int]:
    """Returns a session, and the number of files that it can parse at once."""
    master = Master(settings.spark.master)
    master.require_reachable()
    if master.is_connect:
        return _connect(settings, master), int(
            settings.spark.config.get("spark.default.parallelism", CLUSTER_TASKS)
        )
    spark = _start_driver(settings, master)
    tasks = spark.sparkContext.defaultParallelism
    is_known = master.is_local or "spark.default.parallelism" in settings.spark.config
    return spark, tasks if is_known else max(tasks, CLUSTER_TASKS)
