"""The running package as a wheel for Databricks.

It is packed from the files in use, so a checkout and an installed package give the same. The project's own
wheel would not do: it asks for PySpark, which must not be installed over the one that Databricks has.
"""

import base64
import hashlib
import io
import re
import zipfile
from importlib import metadata

from novapay_assets import __version__
from novapay_assets.pipeline.databricks.job import sources

_FORMAT = b"Wheel-Version: 1.0\nGenerator: novapay\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# Databricks has its own Spark, Delta and SDK, and a job neither runs Dagster nor publishes.
_NOT_IN_A_JOB = re.compile(
    r"(dagster|databricks-sdk|delta-spark|google-cloud-bigquery|pysail|pyspark)\b|.*\bextra =="
)


def _release(digest: str) -> str:
    # Databricks keeps what it installed under a version, so other code needs another.
    return f"{__version__}+code{digest}"


def name(digest: str) -> str:
    return f"novapay-{_release(digest)}-py3-none-any.whl"


def _requirements() -> list[str]:
    kept = [each for each in metadata.requires("novapay") or [] if not _NOT_IN_A_JOB.match(each)]
    # The same release speaks Pipes at both ends. The storage client comes with dagster-gcp elsewhere.
    return [
        *kept,
        *(f"{each}=={metadata.version(each)}" for each in ("dagster-pipes", "google-cloud-storage")),
    ]


def _record(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"


def build(digest: str) -> bytes:
    about = f"novapay-{_release(digest)}.dist-info"
    fields = [
        "Metadata-Version: 2.1",
        "Name: novapay",
        f"Version: {_release(digest)}",
        f"Requires-Python: {metadata.metadata('novapay')['Requires-Python']}",
        *(f"Requires-Dist: {each}" for each in _requirements()),
    ]
    contents = dict(sources()) | {
        f"{about}/METADATA": "\n".join([*fields, ""]).encode(),
        f"{about}/WHEEL": _FORMAT,
    }
    records = "".join(_record(*each) for each in contents.items()) + f"{about}/RECORD,,\n"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in (contents | {f"{about}/RECORD": records.encode()}).items():
            archive.writestr(path, content)
    return packed.getvalue()
