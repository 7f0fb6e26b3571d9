"""Tests the parts of Spark's start-up that need no JVM. `make cluster` tests the rest."""

import subprocess
import sys
import sysconfig

import pytest

from novapay_assets.errors import NovapayError, UsageError
from novapay_assets.lake.engine.spark import session
from novapay_assets.lake.engine.spark.master import Master
from novapay_assets.settings import Settings


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("novapay_assets.lake.engine.spark.jars.user_cache_path", lambda _: tmp_path / "cache")


@pytest.mark.parametrize(
    ("url", "addresses"),
    [
        ("local", []),
        ("local[4]", []),
        ("spark://a:1,b:2", [("a", 1), ("b", 2)]),
        ("sc://a", [("a", 15002)]),
        ("sc://[::1]:443/;use_ssl=true;token=a,b", [("::1", 443)]),
    ],
)
def test_a_master_url_is_parsed(url, addresses):
    assert Master(url).addresses == addresses


@pytest.mark.parametrize("url", ["", "localhost:7077", "http://a:8080", "spark://", "spark://a:port"])
def test_an_unknown_master_is_refused(url):
    with pytest.raises(UsageError, match="spark://HOST:PORT"):
        _ = Master(url).addresses


def test_a_driver_listens_on_loopback_unless_its_executors_are_elsewhere():
    def config(master):
        return session.configuration(Settings(spark={"master": master}))

    assert config("local[*]")["spark.driver.bindAddress"] == "127.0.0.1"
    assert not {"spark.driver.bindAddress", "spark.driver.host"} & set(config("spark://cluster:7077"))


def test_the_users_settings_win_and_their_packages_are_added():
    own = {"spark.driver.memory": "9g", "spark.jars.packages": "a:b:1"}
    config = session.configuration(Settings(spark={"config": own}))
    assert config["spark.driver.memory"] == "9g"
    assert [each.split(":")[0] for each in config["spark.jars.packages"].split(",")] == ["io.delta", "a"]


def test_jars_are_resolved_again_only_when_one_is_gone_or_more_are_needed(tmp_path):
    jar = tmp_path / "delta.jar"
    jar.touch()
    session.jars(Settings()).remember([str(jar)])
    config = session.configuration(Settings())
    assert (config["spark.jars"], config["spark.jars.packages"]) == (jar.as_uri(), "")
    assert "gcs-connector" in session.configuration(Settings(lake="gs://b1/l"))["spark.jars.packages"]
    jar.unlink()
    assert "io.delta" in session.configuration(Settings())["spark.jars.packages"]


def test_the_connector_uses_no_credentials_for_an_emulator(monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "http://127.0.0.1:4443")
    config = session.configuration(Settings(lake="gs://b1/l"))
    assert config["spark.hadoop.fs.gs.auth.type"] == "UNAUTHENTICATED"
    assert config["spark.hadoop.fs.gs.storage.root.url"] == "http://127.0.0.1:4443/"


def test_the_zip_is_enough_for_a_python_without_the_package(tmp_path):
    # With -S, Python ignores the .pth file of the editable install.
    path = [session.pack(str(tmp_path)), sysconfig.get_path("purelib")]
    module = "novapay_assets.ingestion.reader.parsing"
    code = f"import sys; sys.path += {path}; import {module} as m; print(m.__file__)"
    done = subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True)
    assert done.stdout.startswith(path[0]), done.stderr


def test_a_jvm_that_fails_says_why_and_prints_nothing_itself(tmp_path, monkeypatch, capfd):
    launcher = tmp_path / "bin/spark-submit"
    launcher.parent.mkdir()
    launcher.write_text(
        "#!/bin/sh\necho ':: loading settings'\n"
        "printf 'Exception in thread main: [unresolved dependency: a#b;1]\\n\\tat org.Error.x\\n' >&2\n"
        "exit 1\n"
    )
    launcher.chmod(0o755)
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with pytest.raises(NovapayError) as failure:
        session._launch({})
    assert str(failure.value).splitlines()[1:-1] == [
        "  Exception in thread main: [unresolved dependency: a#b;1]"
    ]
    assert capfd.readouterr() == ("", "")
