"""Builds a wheel of the running package, for Databricks to install.

The wheel is packed from the files in use, so a checkout and an installed package give the same result. The
project's regular wheel cannot be used, because it requires PySpark, which must not be installed over the one
that Databricks provides.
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

_WHEEL_FILE = b"Wheel-Version: 1.0\nGenerator: novapay\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# The packages that a job imports, except PySpark and the SDK, which Databricks provides. A job neither runs
# Dagster nor publishes the marts.
_JOB_PACKAGES = [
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
    # Databricks caches an installed package by version, so different code needs a different version.
    return f"{__version__}+code{digest}"


def name(digest: str) -> str:
    """Returns the wheel's file name for the code with this digest."""
    return f"novapay-{_release(digest)}-py3-none-any.whl"


def is_ours(path: str) -> bool:
    """Returns whether this is a wheel that `novapay deploy` built, in any release."""
    return fnmatchcase(path, "*/wheels/novapay-*+code*-py3-none-any.whl")


def requirements() -> list[str]:
    """Returns the job's requirements, with the version ranges that the package itself declares.

    The versions that Databricks provides satisfy those ranges and stay in place, except that of deltalake.
    """
    return [each for each in metadata.requires("novapay") or [] if Requirement(each).name in _JOB_PACKAGES]


def _record(path: str, content: bytes) -> str:
    """Returns a file's line in the wheel's RECORD."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"


def build(digest: str) -> bytes:
    """Returns the content of the wheel."""
    dist_info = f"novapay-{_release(digest)}.dist-info"
    fields = [
        "Metadata-Version: 2.1",
        "Name: novapay",
        f"Version: {_release(digest)}",
        f"Requires-Python: {metadata.metadata('novapay')['Requires-Python']}",
        *(f"Requires-Dist: {each}" for each in requirements()),
    ]
    contents = dict(sources()) | {
        f"{dist_info}/METADATA": "\n".join([*fields, ""]).encode(),
        f"{dist_info}/WHEEL": _WHEEL_FILE,
    }
    records = "".join(_record(*each) for each in contents.items()) + f"{dist_info}/RECORD,,\n"
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in (contents | {f"{dist_info}/RECORD": records.encode()}).items():
            archive.writestr(path, content)
    return packed.getvalue()
