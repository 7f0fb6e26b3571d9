"""Runs one backfill on each kind of Apache Spark, and compares the results with the embedded engine's.

    python -m novapay_assets_tests.cluster [standalone] [connect] [gcs]

All servers listen on loopback. The run takes minutes, so `make test` leaves it out.
"""

import os
import socket
import subprocess
import sysconfig
import tempfile
import time
import venv
from contextlib import ExitStack
from pathlib import Path

import click
import pyspark

from novapay_assets.books.periods.as_of import snapshot_at
from novapay_assets.lake.engine.spark import session
from novapay_assets.pipeline.query import run_query
from novapay_assets.settings import Settings
from novapay_assets.simulator import simulate
from novapay_assets_tests.daemon import eventually, free_port, kill_tree
from novapay_assets_tests.gcs import emulator
from novapay_assets_tests.site import NOVAPAY, Site

SPARK = Path(pyspark.__file__).parent
TABLES = (
    *("files", "bronze", "silver", "quarantine", "fx_rates", "customer_scd2", "risk_scores"),
    *("mart_daily_totals", "mart_merchants"),
)
# These columns record when a step ran, so they are left out of the comparison.
STAMPS = {"_ingested_at", "entered_at", "left_at", "scored_at"}
# Runs in the executors' Python. It logs each landed file that is opened, and where NOVAPAY was imported from.
WITNESS = """
import os, sys

def witness(event, arguments):
    if event == "open" and "/landing/transactions/" in str(arguments[0]):
        with open(os.environ["WITNESS"], "a") as log:
            print(arguments[0], sys.modules["novapay_assets"].__file__, sep="\\t", file=log)

sys.addaudithook(witness)
"""


class Rig:
    """Holds the landed files, the embedded engine's results for them, and the set-up for Spark's servers."""

    def __init__(self, folder, storage):
        self.folder, self.storage = folder, storage
        self.embedded = Site(folder / "embedded")
        simulate(self.embedded.home, days=4, per_day=1000, providers=False)
        self.novapay(self.embedded, "run")
        self.expected = results(self.embedded)
        self.environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
            "SPARK_HOME": str(SPARK),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_DAEMON_JAVA_OPTS": session.QUICK_JVM,
            "PYSPARK_PYTHON": str(self.python),
        }
        self.environment.pop("SPARK_CONNECT_MODE_ENABLED", None)
        self._make_python()

    @property
    def python(self):
        return self.folder / "python/bin/python"

    def _make_python(self):
        """Creates a Python for the executors that can import our dependencies but not NOVAPAY itself."""
        venv.create(self.folder / "python", symlinks=True)
        (packages,) = self.folder.glob("python/lib/*/site-packages")
        (packages / "witness.py").write_text(WITNESS)
        (packages / "borrowed.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport witness\n")
        command = [self.python, "-c", "import pyarrow, novapay_assets"]
        tried = subprocess.run(command, env=self.environment, cwd=self.folder, capture_output=True, text=True)
        assert "No module named 'novapay_assets'" in tried.stderr, tried.stderr or "it can import NOVAPAY"

    def novapay(self, site, *arguments):
        env = os.environ | {"NOVAPAY_HOME": str(site.path)}
        done = subprocess.run([NOVAPAY, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def serve(self, stack, name, port, program, *arguments):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [SPARK / "bin" / program, *map(str, arguments)],
                env=self.environment | {"WITNESS": str(self.folder / f"{name}.witness")},
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )
        stack.callback(kill_tree, process)

        def listens():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()
            socket.create_connection(("127.0.0.1", port)).close()
            return True

        eventually(listens, 900)

    def backfill(self, name, settings):
        site, started = Site(self.folder / name), time.monotonic()
        site.configure(f'engine = "spark"\nlanding = "{self.embedded.home.landing}"\n{settings}')
        self.novapay(site, "run")
        print(f"{name}: the pass took {time.monotonic() - started:.0f} s", flush=True)
        found = results(site)
        for table in TABLES:
            assert found[table], f"{table} is empty"
            assert found[table] == self.expected[table], f"{table} differs from the embedded engine's"
        print(
            "  equal to the embedded engine's:", ", ".join(f"{each} {len(found[each]):,}" for each in TABLES)
        )

    def show_parsing(self, name):
        log = self.folder / f"{name}.witness"
        assert log.exists(), f"{name} parsed no file"
        files, packages = zip(*(line.split("\t") for line in log.read_text().splitlines()), strict=True)
        assert all("novapay_assets.zip/" in each for each in packages), packages
        print(f"  {name} parsed {len(set(files))} transaction files, with the package from the shipped zip")


def results(site):
    snapshot, found = snapshot_at(site.home, None), {}
    for table in TABLES:
        rows = run_query(site.home, snapshot, f"select * from {table}")
        rows = rows.drop_columns(list(STAMPS.intersection(rows.column_names)))
        found[table] = sorted(map(repr, rows.to_pylist()))
    return found


def small_cluster(master, **more):
    config = {
        "spark.sql.shuffle.partitions": "2",
        "spark.default.parallelism": "4",
        **{name.replace("_", "."): value for name, value in more.items()},
    }
    lines = [f'"{name}" = "{value}"' for name, value in config.items()]
    return "\n".join([f'[spark]\nmaster = "{master}"\n[spark.config]', *lines])


def standalone(rig, stack):
    port, deploy = free_port(), "org.apache.spark.deploy"
    master, on_loopback = f"spark://127.0.0.1:{port}", ("--host", "127.0.0.1", "--webui-port", 0)
    rig.environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    rig.serve(stack, "master", port, "spark-class", f"{deploy}.master.Master", *on_loopback, "--port", port)
    workers = ("worker-1", "worker-2")
    for name in workers:
        port = free_port()
        own = ("--port", port, "--cores", 1, "--memory", "1g", "--work-dir", rig.folder / name)
        rig.serve(stack, name, port, "spark-class", f"{deploy}.worker.Worker", *on_loopback, *own, master)
    settings = small_cluster(
        master,
        spark_pyspark_python=rig.python,
        spark_driver_extraJavaOptions=session.QUICK_JVM,
        spark_executor_extraJavaOptions=session.QUICK_JVM,
    )
    rig.backfill("standalone", settings)
    for name in workers:
        rig.show_parsing(name)


def connect(rig, stack):
    port = free_port()
    config = session.configuration(Settings()) | {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        # This setting gives each session its own Python files.
        "spark.sql.artifact.isolation.enabled": "true",
    }
    options = [part for name, value in config.items() for part in ("--conf", f"{name}={value}")]
    server = "org.apache.spark.sql.connect.service.SparkConnectServer"
    rig.serve(stack, "server", port, "spark-submit", *options, "--class", server, "spark-internal")
    rig.backfill("connect", small_cluster(f"sc://127.0.0.1:{port}"))
    rig.show_parsing("server")


def gcs(rig, stack):
    """Runs local Spark with the lake on the Cloud Storage emulator."""
    rig.backfill("gcs", f'lake = "gs://{rig.storage.new_bucket().name}/lake"')


KINDS = {each.__name__: each for each in (standalone, connect, gcs)}


@click.command(help=__doc__)
@click.argument("kinds", nargs=-1, type=click.Choice(list(KINDS)))
def main(kinds):
    for name in [name for name in os.environ if name.startswith("NOVAPAY_") or name == "DAGSTER_HOME"]:
        del os.environ[name]
    with ExitStack() as outer:
        folder = Path(outer.enter_context(tempfile.TemporaryDirectory()))
        os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
        os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = str(folder / "no-credentials.json")
        storage = outer.enter_context(emulator.running()) if "gcs" in (kinds or KINDS) else None
        os.environ.update(storage.environment if storage else {})
        rig = Rig(folder, storage)
        for kind in kinds or KINDS:
            with ExitStack() as stack:
                KINDS[kind](rig, stack)


if __name__ == "__main__":
    main()
