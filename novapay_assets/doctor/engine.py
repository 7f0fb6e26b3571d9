"""Probes the engine: package versions, Java, the Spark master, and what an executor can read and import."""

import importlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import pyarrow as pa
from packaging.requirements import Requirement

from novapay_assets.checks.findings import Finding
from novapay_assets.doctor.probe import Probes, failed, run_probe
from novapay_assets.lake.engine import sessions
from novapay_assets.lake.engine.spark.master import Master, find_java
from novapay_assets.settings import Home

OLDEST_JAVA = 17
# The modules that an executor's Python must import, each with the package that provides it.
EXECUTOR_PACKAGES = {
    **{name: name for name in ("deltalake", "filelock", "iso4217", "numpy", "pandas", "pyarrow", "pydantic")},
    "chardetng_py": "chardetng-py",
    "dateutil": "python-dateutil",
    "mt940": "mt-940",
    "python_calamine": "python-calamine",
    "sqlglot": "sqlglot",
    "tzdata": "tzdata",
    "tzlocal": "tzlocal",
}


def _check_versions() -> Finding:
    errors = []
    for needed in map(Requirement, metadata.requires("novapay") or []):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            found = next((each.version for each in metadata.distributions(name=needed.name)), None)
            if not found or not needed.specifier.contains(found, prereleases=True):
                errors.append(f"{needed.name} is {found or 'missing'}, and must be {needed.specifier}")
    if errors:
        remedy = "From the checkout: pip install --constraint constraints.txt ."
        return Finding(False, "some packages are missing or have the wrong version", "error", errors, remedy)
    main = ("dagster", "pyspark", "pysail", "deltalake", "delta-spark")
    return Finding(True, ", ".join(f"{name} {metadata.version(name)}" for name in main))


def _check_java() -> Finding:
    java = find_java()
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=60).stderr
    remedy = f"Install Java {OLDEST_JAVA} or later, and point JAVA_HOME at it."
    # Java 8 reports its version as 1.8.
    if not (found := re.search(r'version "(?:1\.)?(\d+)', banner)):
        return failed(f"{java} does not run: {banner.strip()[:200]}", remedy)
    if int(found[1]) < OLDEST_JAVA:
        return failed(f"{java} is Java {found[1]}", remedy)
    return Finding(True, f"{java} is Java {found[1]}")


def _check_master(master: Master) -> Finding:
    master.require_reachable()
    return Finding(True, f"{master} runs in this process" if master.is_local else f"{master} answers")


def _check_executors(home: Home) -> Finding:
    """Starts the engine, and runs tasks that report any folder or package that their executor lacks."""
    folders = [folder for folder in (home.landing, home.lake) if Path(folder).is_dir()]
    packages = dict(EXECUTOR_PACKAGES)
    if home.landing.startswith("gs://"):
        packages["google.cloud.storage"] = "google-cloud-storage"

    # This function refers to no NOVAPAY code, so it also runs on an executor that cannot import NOVAPAY.
    def inspect_executor(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        errors = [f"it has no folder {each}" for each in folders if not os.access(each, os.R_OK)]
        for module, package in (packages | {"novapay_assets": "novapay"}).items():
            try:
                importlib.import_module(module)
            except ImportError:
                errors.append(f"its Python lacks {package}")
        yield pa.record_batch({"error": pa.array(errors, pa.string())})

    engine = sessions.start(home.settings)
    tasks = engine.spark.range(0, engine.parallelism, 1, engine.parallelism).mapInArrow(
        inspect_executor, "error string"
    )
    if errors := sorted(set(tasks.toArrow()["error"].to_pylist())):
        remedy = "Install those packages on each worker. Mount folders at the same path there, or use gs://."
        return Finding(False, "an executor lacks something that a pass needs", "error", errors, remedy)
    return Finding(True, f"Spark {engine.spark.version} started, and its tasks have all that they need")


def probes(home: Home, start: bool) -> Probes:
    """Yields findings on the engine. With `start` it also starts the engine, if the other probes pass."""
    yield "versions", (last := run_probe(_check_versions))
    ready = [last.passed]
    if home.settings.engine == "spark":
        master = Master(home.settings.spark.master)
        if not master.is_connect:
            yield "java", (last := run_probe(_check_java))
            ready.append(last.passed)
        yield "master", (last := run_probe(lambda: _check_master(master)))
        ready.append(last.passed)
    if start and all(ready) and home.settings.engine != "databricks":
        yield "engine", run_probe(lambda: _check_executors(home))
