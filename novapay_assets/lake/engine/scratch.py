"""Scratch space for an engine's results. It stands in for a cache, which serverless Databricks lacks."""

import json
import uuid
from dataclasses import dataclass, replace
from posixpath import basename, dirname

from pyspark.sql import DataFrame

from novapay_assets.errors import NovapayError
from novapay_assets.lake.engine.frames import in_background
from novapay_assets.lake.engine.sessions import Engine
from novapay_assets.lake.storage.folders import Folder

# Sail reads these, and Spark passes over them. A file that is read once, and whole, then costs half.
_PASSING = {"dictionary_enabled": "false", "statistics_enabled": "none"}
LASTING = {"statistics_enabled": "chunk", "skip_arrow_metadata": "true", "max_row_group_size": "131072"}


def committed_files(folder: Folder, key: str) -> list[str]:
    """The keys of the Parquet files that make up one finished write. A failed task can leave others.

    Apache Spark keeps those under `_temporary`. Databricks leaves them among the good ones: it marks each
    folder that it writes to with `_started_<id>`, and names the good files in `_committed_<id>`.
    """
    keys = [entry.key for entry in folder.list(key) if "/_temporary/" not in entry.key.removeprefix(key)]
    files = [each for each in keys if each.endswith(".parquet")]
    manifests = [each for each in keys if basename(each).startswith("_committed_")]
    marked = {dirname(each) for each in keys if basename(each).startswith(("_started_", "_committed_"))}
    added = {basename(name) for each in manifests for name in json.loads(folder.read(each)).get("added", [])}
    if (files and marked and not manifests) or not added <= set(map(basename, files)):
        raise NovapayError(
            f"The engine's output in {folder.url}/{key} is incomplete: its _committed_ file is missing, or "
            "names a file that is not there. None of it was used. Run the pass again."
        )
    return [each for each in files if basename(each) in added or dirname(each) not in marked]


@dataclass(frozen=True)
class Scratch:
    engine: Engine
    folder: Folder
    key: str

    def new(self) -> "Scratch":
        return replace(self, key=f"{self.key}/{uuid.uuid4().hex}")

    @property
    def path(self) -> str:
        """Under which the engine finds it."""
        top, _, rest = self.key.partition("/")
        return f"{self.engine.path_to(f'{self.folder.url}/{top}')}/{rest}/"

    def files(self) -> list[str]:
        return committed_files(self.folder, self.key)

    def clear(self) -> None:
        self.folder.remove(self.key)

    def export(
        self, frame: DataFrame, options: dict[str, str] = _PASSING, by: str | None = None
    ) -> "Scratch":
        """Writes a frame to a new subfolder. With `by`, that has a folder for each value of the column."""
        place = self.new()
        frame.write.options(**options).parquet(place.path, partitionBy=by, compression="snappy")
        return place

    def compute_once(self, frame: DataFrame) -> DataFrame:
        # Asking for the schema plans the query a second time.
        with in_background(lambda: frame.schema) as schema:
            place = self.export(frame)
        files = [place.path + key.removeprefix(f"{place.key}/") for key in place.files()]
        # Parquet has forgotten which values cannot be null, and Sail would hold that against the schema.
        return self.engine.spark.read.schema(schema.result().toNullable()).parquet(*files or [place.path])
