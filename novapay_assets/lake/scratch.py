"""Scratch space for an engine's results. It stands in for a cache, which serverless Databricks lacks."""

import uuid
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from novapay_assets.lake.engines import Engine
from novapay_assets.lake.frames import in_background
from novapay_assets.lake.storage import Folder

# Sail reads these, and Spark passes over them. A file that is read once, and whole, then costs half.
_PASSING = {"dictionary_enabled": "false", "statistics_enabled": "none"}
LASTING = {"statistics_enabled": "chunk", "skip_arrow_metadata": "true", "max_row_group_size": "131072"}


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
        """The keys of its Parquet files."""
        return [entry.key for entry in self.folder.list(self.key) if entry.key.endswith(".parquet")]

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
        # Parquet has forgotten which values cannot be null, and Sail would hold that against the schema.
        return self.engine.spark.read.schema(schema.result().toNullable()).parquet(place.path)
