"""The jars that Spark lacks: fetched from Maven Central once, and named by path from then on."""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from novapay_assets.lake.storage.folders import LocalFolder

GCS_CONNECTOR = "com.google.cloud.bigdataoss:gcs-connector:4.0.9"
# Delta asks for these, but Spark's own copies come first on the class path.
_IN_SPARK = (
    "org.apache.hadoop",
    "org.apache.parquet",
    "org.apache.logging.log4j",
    "org.slf4j",
    "com.fasterxml.jackson.core",
    "org.roaringbitmap",
)
# Spark's default would ask other repositories too. And its coordinates cannot name the connector's shaded
# build, the one whose libraries do not clash with its own.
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
    spark = ".".join(version("pyspark").split(".")[:2])
    return f"io.delta:delta-spark_{spark}_2.13:{version('delta-spark')}"


def _joined(*lists: str) -> str:
    return ",".join(filter(None, lists))


@dataclass(frozen=True)
class Jars:
    with_gcs: bool
    # The user's `spark.config`. Its jars and packages are added to ours.
    config: dict[str, str]

    @property
    def _cache(self) -> LocalFolder:
        return LocalFolder(str(user_cache_path("novapay") / "spark"))

    @property
    def _request(self) -> dict[str, str]:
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
    def _record(self) -> str:
        return f"{hashlib.sha256(json.dumps(self._request, sort_keys=True).encode()).hexdigest()[:16]}.json"

    def cached(self) -> list[str]:
        """The paths of the cached jars, or none if any is missing."""
        try:
            paths = json.loads(self._cache.read(self._record))
        except (FileNotFoundError, ValueError):
            return []
        return paths if all(Path(path).is_file() for path in paths) else []

    def settings(self) -> dict[str, str]:
        if paths := self.cached():
            return {
                "spark.jars": _joined(
                    *(Path(path).as_uri() for path in paths), self.config.get("spark.jars", "")
                ),
                "spark.jars.packages": "",
            }
        self._cache.write("ivysettings.xml", _IVY_SETTINGS.encode())
        return self._request

    def remember(self, paths: list[str]) -> None:
        self._cache.write(self._record, json.dumps(paths).encode())
