"""Brings a lake's stored rows to today's tables, and then seals them.

Each change is one Delta commit that can be made twice, and the new format is written last. So an upgrade that
was interrupted is simply run again.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

from novapay_assets.lake import catalog, seal
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.catalog import FORMAT, Contents, LakeSchema
from novapay_assets.lake.delta import damage
from novapay_assets.lake.storage.folders import open_folder
from novapay_assets.lake.store import Lake
from novapay_assets.migrations import format_1, format_2
from novapay_assets.settings import Home

log = logging.getLogger(__name__)


class Upgraded(NamedTuple):
    from_format: int
    # The last batch that it sealed.
    sealed: int


class _EarlierLake(Lake):
    """Its `format.json` stays as it is until the upgrade has ended."""

    def _read_contents(self) -> Contents:
        self.format, stated = catalog.stored(self.folder)
        return Contents(stated["tables"], stated["steps"]) if "tables" in stated else format_1.CONTENTS

    def set_contents(self, contents: Contents) -> None:
        self.contents = contents


def _assert_whole(lake: Lake) -> None:
    remedy = (
        "The lake was not upgraded. Restore it from a backup, or repair it with `novapay rebuild` of the "
        "release that wrote it."
    )
    for name in lake.tables:
        damage.assert_whole(lake.folder, name, remedy)


def upgrade(home: Home, lake_schema: LakeSchema) -> Upgraded | None:
    """None if there is nothing to upgrade."""
    if catalog.stored(open_folder(home.lake))[0] >= FORMAT:
        # This refuses a later format.
        Lake.of(home)
        return None
    lake = _EarlierLake.of(home)
    with lake.locked(), lake.lock("publisher"), lake.scratch():
        # Another process may have upgraded it while this one waited for the lock.
        if lake.format >= FORMAT:
            return None
        _assert_whole(lake)
        log.info("Upgrading %s from format %d to format %d.", lake.url, lake.format, FORMAT)
        home.close_to_others()
        lake.extend(lake_schema)
        # A lake of format 2 still holds the rows of format 1 as they were written.
        last_of_format_1 = format_1.fill_batches(lake)
        format_2.migrate(lake)
        format_1.migrate(CommitLog(lake), last_of_format_1)
        lake.sync()
        digests = seal.Seal().extended(CommitLog(lake), lake_schema)
        seal.write(lake, digests)
        sealed = digests.reach("bronze")
        catalog.write(lake.folder, replace(lake.contents, sealed=sealed))
    return Upgraded(lake.format, sealed)
