"""Which file a `void` names. The ledger and the books both ask here, so they cannot disagree."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from novapay_assets.ingestion import names

File = dict[str, Any]
# What is needed of a row of `files`.
COLUMNS = ("path", "kind", "feed", "sha256", "file_id", "records", "batch")


class NoSuchFile(LookupError):
    """Its text says why."""


def named_in(decisions: Iterable[pa.RecordBatch]) -> tuple[str, ...]:
    """The files that one file's decision records void, in order."""
    voids = [
        (ordinal, decision["file"])
        for batch in decisions
        for usable in [batch.filter(batch["problem"].is_null())]
        for ordinal, decision in zip(
            *(usable[name].to_pylist() for name in ("ordinal", "decision")), strict=True
        )
        if decision["action"] == "void"
        and decision["file"]
        and not (decision["record_id"] or decision["transaction_id"])
    ]
    return tuple(name for _, name in sorted(voids))


def matching(files: Iterable[File], name: str) -> list[File]:
    """Among ingested files: by id, by hash, or by path, which may be cut short or begin above landing."""
    path = name.replace("\\", "/").removeprefix("./")
    files = [file for file in files if file["kind"] == "transactions"]
    # The ledger has a name with a card number only masked.
    for each in dict.fromkeys((path, names.masked(path))):
        if found := [file for file in files if each in (file["path"], file["file_id"], file["sha256"])] or [
            file for file in files if file["path"].endswith(f"/{each}") or each.endswith(f"/{file['path']}")
        ]:
            return found
    return []


def find(files: Iterable[File], name: str) -> File:
    found = matching(files, name)
    if not found:
        raise NoSuchFile("no transactions file of that name is in the books, or it is void already")
    if len(found) > 1:
        choices = ", ".join(
            f"{file['file_id']} ({file['path']}, {file['records']:,} records)" for file in found[-5:]
        )
        raise NoSuchFile(f"{len(found):,} files have that name. Give the id of one, such as {choices}")
    return found[0]
