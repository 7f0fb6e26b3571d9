"""The running package as a wheel for Databricks.

It is packed from the files in use, so a checkout and an installed package give the same. The project's own
wheel would not do: it asks for PySpark, which must not be installed over the one that Databricks has.
"""

import base64
import hashlib
import io
import zipfile
from fnmatch import fnmatchcase
from importlib import metadata

from packaging.requirements import Requirement

from novapay_assets import __version__
from novapay_assets.pipeline.databricks.job import sources

_FORMAT = b"Wheel-Version: 1.0\nGenerator: novapay\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# What a job imports, less the Spark and the SDK that Databricks has. It neither runs Dagster nor publishes.
_IN_A_JOB = [
    "chardetng-py",
    "dagster-pipes",
    "deltalake",
    "filelock",
    "google-api-core",
    "google-auth",
    "google-cloud-storage",
    "iso4217",
    "mt-940",
    "numpy",
    "pyarrow",
    "pydantic",
    "python-calamine",
    "python-dateutil",
    "requests",
    "sqlglot",
    "tzdata",
    "tzlocal",
]


def _release(digest: str) -> str:
    # Databricks keeps what it installed under a version, so other code needs another.
    return f"{__version__}+code{digest}"


def name(digest: str) -> str:
    return f"novapay-{_release(digest)}-py3-none-any.whl"


def is_ours(path: str) -> bool:
    """Whether `novapay deploy` made this wheel, in any release."""
    return fnmatchcase(path, "*/wheels/novapay-*+code*-py3-none-any.whl")


def requirements() -> list[str]:
    """At the package's own ranges, which leave the versions that Databricks has in place, but deltalake's."""
    return [each for each in metadata.requires("novapay") or [] if Requirement(each).name in _IN_A_JOB]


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
        *(f"Requires-Dist: {each}" for each in requirements()),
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
