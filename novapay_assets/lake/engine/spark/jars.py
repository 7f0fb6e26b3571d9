"""The jars that Spark needs for Delta Lake and Cloud Storage.

Spark fetches them from Maven Central on its first start. Later starts use the cached files by path.
"""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from novapay_assets.lake.storage.folders import LocalFolder

GCS_CONNECTOR = "com.google.cloud.bigdataoss:gcs-connector:4.0.9"
# Delta depends on these groups, but they are not fetched,
# since Spark's own copies come first on the class path.
_IN_SPARK = (
    "org.apache.hadoop",
    "org.apache.parquet",
    "org.apache.logging.log4j",
    "org.slf4j",
    "com.fasterxml.jackson.core",
    "org.roaringbitmap",
)
# By default Spark would ask other repositories too. Its package coordinates also cannot name the GCS
# connector's shaded build, which is the one whose libraries do not clash with Spark's.
_IVY_SETTINGS = """<ivysettings>
  <settings defaultResolver="central"/>
  <resolvers>
    <ibiblio name="central" m2compatible="true"/>
    <ibiblio name="shaded" m2compatible="true" usepoms="false"
             pattern="[organisation]/[module]/[revision]/[artifact]-[revision]-shaded.[ext]"/>
  </resolvers>
  <modules>
    <module organisation="com.google.cloud.bigdataoss" name="gcs-connector" resolver="shaded"/>
  </modules>
</ivysettings>
"""


def delta_package() -> str:
    """Returns the Maven coordinates of the Delta Lake build that matches the installed PySpark."""
    spark = ".".join(version("pyspark").split(".")[:2])
    return f"io.delta:delta-spark_{spark}_2.13:{version('delta-spark')}"


def _joined(*lists: str) -> str:
    return ",".join(filter(None, lists))


@dataclass(frozen=True)
class Jars:
    """The jars for one configuration, and their cache."""

    with_gcs: bool
    # The user's `spark.config`. Any jars and packages in it are added to NOVAPAY's.
    config: dict[str, str]

    @property
    def _cache(self) -> LocalFolder:
        return LocalFolder(str(user_cache_path("novapay") / "spark"))

    @property
    def _fetch_settings(self) -> dict[str, str]:
        """The Spark settings that make it fetch the jars."""
        own = {key: value for key, value in self.config.items() if key.startswith("spark.jars")}
        return (
            {
                "spark.jars.ivy": self._cache.url,
                "spark.jars.ivySettings": f"{self._cache.url}/ivysettings.xml",
            }
            | own
            | {
                key: _joined(*ours, own.get(key, ""))
                for key, ours in (
                    ("spark.jars.packages", [delta_package(), GCS_CONNECTOR if self.with_gcs else ""]),
                    ("spark.jars.excludes", [f"{group}:*" for group in _IN_SPARK]),
                )
            }
        )

    @property
    def _list_file(self) -> str:
        """The name of the cache file that lists the jars fetched for these settings."""
        settings = json.dumps(self._fetch_settings, sort_keys=True)
        return f"{hashlib.sha256(settings.encode()).hexdigest()[:16]}.json"

    def cached(self) -> list[str]:
        """Returns the paths of the cached jars, or an empty list if any is missing."""
        try:
            paths = json.loads(self._cache.read(self._list_file))
        except (FileNotFoundError, ValueError):
            return []
        return paths if all(Path(path).is_file() for path in paths) else []

    def settings(self) -> dict[str, str]:
        """Returns the Spark settings that use the cached jars, or else those that fetch them."""
        if paths := self.cached():
            return {
                "spark.jars": _joined(
                    *(Path(path).as_uri() for path in paths), self.config.get("spark.jars", "")
                ),
                "spark.jars.packages": "",
            }
        self._cache.write("ivysettings.xml", _IVY_SETTINGS.encode())
        return self._fetch_settings

    def remember(self, paths: list[str]) -> None:
        """Records where Spark stored the jars that it fetched."""
        self._cache.write(self._list_file, json.dumps(paths).encode())
