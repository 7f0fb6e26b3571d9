"""The engine: the versions that it needs, Java, the master, and what a task can see."""

import importlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import pyarrow as pa
from packaging.requirements import Requirement

from novapay_assets.doctor.probe import Probes, failed, tried
from novapay_assets.lake.engine import sessions
from novapay_assets.lake.engine.spark.master import Master, find_java
from novapay_assets.lake.findings import Finding
from novapay_assets.settings import Home

OLDEST_JAVA = 17
# What an executor's Python imports: the module, and the package that brings it.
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


def _versions() -> Finding:
    faults = []
    for needed in map(Requirement, metadata.requires("novapay") or []):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            found = next((each.version for each in metadata.distributions(name=needed.name)), None)
            if not found or not needed.specifier.contains(found, prereleases=True):
                faults.append(f"{needed.name} is {found or 'missing'}, and must be {needed.specifier}")
    if faults:
        remedy = "From the checkout: pip install --constraint constraints.txt ."
        return Finding(False, "installed packages do not fit", "error", faults, remedy)
    main = ("dagster", "pyspark", "pysail", "deltalake", "delta-spark")
    return Finding(True, ", ".join(f"{name} {metadata.version(name)}" for name in main))


def _java() -> Finding:
    java = find_java()
    said = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=60).stderr
    remedy = f"Install Java {OLDEST_JAVA} or later, and point JAVA_HOME at it."
    # Java 8 calls itself 1.8.
    if not (found := re.search(r'version "(?:1\.)?(\d+)', said)):
        return failed(f"{java} does not run: {said.strip()[:200]}", remedy)
    if int(found[1]) < OLDEST_JAVA:
        return failed(f"{java} is Java {found[1]}", remedy)
    return Finding(True, f"{java} is Java {found[1]}")


def _master(master: Master) -> Finding:
    master.reach()
    return Finding(True, f"{master} runs in this process" if master.is_local else f"{master} answers")


def _task(home: Home) -> Finding:
    folders = [place for place in (home.landing, home.lake) if Path(place).is_dir()]
    packages = dict(EXECUTOR_PACKAGES)
    if home.landing.startswith("gs://"):
        packages["google.cloud.storage"] = "google-cloud-storage"

    # It names nothing of ours, so that it runs where our imports would fail.
    def look(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        faults = [f"it has no folder {each}" for each in folders if not os.access(each, os.R_OK)]
        for module, package in (packages | {"novapay_assets": "novapay"}).items():
            try:
                importlib.import_module(module)
            except ImportError:
                faults.append(f"its Python lacks {package}")
        yield pa.record_batch({"fault": pa.array(faults, pa.string())})

    engine = sessions.start(home.settings)
    tasks = engine.spark.range(0, engine.parallelism, 1, engine.parallelism).mapInArrow(look, "fault string")
    if faults := sorted(set(tasks.toArrow()["fault"].to_pylist())):
        remedy = "Install those packages on each worker. Mount folders at the same path there, or use gs://."
        return Finding(False, "an executor cannot do a pass's work", "error", faults, remedy)
    return Finding(True, f"Spark {engine.spark.version} started, and its tasks have all that they need")


def probes(home: Home, start: bool) -> Probes:
    yield "versions", (last := tried(_versions))
    ready = [last.passed]
    if home.settings.engine == "spark":
        master = Master(home.settings.spark.master)
        if not master.is_connect:
            yield "java", (last := tried(_java))
            ready.append(last.passed)
        yield "master", (last := tried(lambda: _master(master)))
        ready.append(last.passed)
    if start and all(ready) and home.settings.engine != "databricks":
        yield "engine", tried(lambda: _task(home))
