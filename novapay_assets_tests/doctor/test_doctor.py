import shutil
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from novapay_assets.cli.main import novapay
from novapay_assets.doctor import engine
from novapay_assets.lake.store import Lake
from novapay_assets.pipeline.steps import LAKE_SCHEMA

# This script runs the doctor with all network use blocked, and prints the cloud libraries that it loaded.
OFFLINE_DOCTOR = """
import sys
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("called", event)
        raise RuntimeError(event)
sys.addaudithook(refuse)
from novapay_assets.cli.main import main
try:
    main()
finally:
    print("loaded", list({"google.auth", "google.cloud.storage", "databricks"} & set(sys.modules)))
"""


@pytest.fixture
def doctor(site, monkeypatch):
    monkeypatch.delenv("NOVAPAY_ENGINE", raising=False)
    monkeypatch.setenv("NOVAPAY_HOME", str(site.path))
    return lambda *options: CliRunner().invoke(novapay, ["doctor", *options], catch_exceptions=False)


def failures(result):
    return [line.split()[1].rstrip(":") for line in result.output.splitlines() if line.startswith("FAIL")]


def install_fake_java(text, folder, monkeypatch):
    java = folder / "bin/java"
    java.parent.mkdir()
    java.write_text(f"#!/bin/sh\necho '{text}' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(folder))


def test_a_new_home_passes_without_network_calls_cloud_libraries_or_changes(site, doctor):
    before = sorted(site.path.rglob("*"))
    done = subprocess.run([sys.executable, "-c", OFFLINE_DOCTOR, "doctor"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "called" not in done.stdout
    assert done.stdout.endswith("loaded []\n")
    assert sorted(site.path.rglob("*")) == before


def lose_a_table(site):
    with Lake.of(site.home).writing(LAKE_SCHEMA):
        shutil.rmtree(site.path / "lake/silver")


@pytest.mark.parametrize(
    ("damage", "target", "message"),
    [
        (lambda site: site.configure("engin = 1"), "settings", 'did you mean "engine"'),
        (lambda site: (site.path / "novapay.toml").unlink(), "settings", "novapay init"),
        (lambda site: site.configure(policy='[signals.a]\nwhen = "x > 1"\npoints = 1'), "policy", "line 2"),
        (lambda site: site.configure('landing = "elsewhere"'), "landing", "is not a folder"),
        (lambda site: site.configure('lake = "landing/lake"'), "landing", "side by side"),
        (lambda site: (site.path / "landing/fx/a.csv").symlink_to("gone"), "landing", "fx/a.csv"),
        (lambda site: (site.path / "lake").touch(), "lake", "cannot be written"),
        (lambda site: (site.path / "warehouse").touch(), "warehouse", "cannot be written"),
        (lose_a_table, "tables", "lake/silver"),
    ],
)
def test_each_problem_is_reported_and_exits_1(site, doctor, damage, target, message):
    damage(site)
    result = doctor()
    assert (result.exit_code, failures(result)) == (1, [target])
    assert message in result.output


def test_a_package_of_the_wrong_version_is_reported(doctor, monkeypatch):
    monkeypatch.setattr(engine.metadata, "requires", lambda _: ["click<2", "absent>=1", "x; extra == 'dev'"])
    result = doctor()
    assert failures(result) == ["versions"]
    assert "must be <2" in result.output
    assert "absent is missing" in result.output
    assert "x is" not in result.output


@pytest.mark.parametrize(
    ("banner", "failed"),
    [
        ('openjdk version "21.0.4" 2024-07-16', []),
        ('openjdk version "17" 2021-09-14', []),
        ('openjdk version "11.0.2"', ["java"]),
        ('java version "1.8.0_402"', ["java"]),
        ("Unable to locate a Java Runtime.", ["java"]),
    ],
)
def test_spark_needs_java_17(site, doctor, tmp_path, monkeypatch, banner, failed):
    site.configure('engine = "spark"')
    install_fake_java(banner, tmp_path, monkeypatch)
    assert failures(doctor()) == failed


def test_a_connect_server_must_answer_needs_no_java_and_its_token_is_not_shown(site, doctor, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(site.path))
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        url = f"sc://127.0.0.1:{server.getsockname()[1]}"
        site.configure(f'engine = "spark"\n[spark]\nmaster = "{url}/;token=secret"')
        silent = doctor()
        server.listen()
        answering = doctor()
    assert (failures(silent), answering.exit_code) == (["master"], 0)
    assert f"Nothing answers at {url} " in silent.output
    assert "secret" not in silent.output + answering.output


def test_start_runs_a_task_and_reports_missing_packages(doctor, monkeypatch):
    assert "ok    engine" in doctor("--start").output
    monkeypatch.setitem(engine.EXECUTOR_PACKAGES, "absent_module", "absent-package")
    result = doctor("--start")
    assert failures(result) == ["engine"]
    assert "lacks absent-package" in result.output
