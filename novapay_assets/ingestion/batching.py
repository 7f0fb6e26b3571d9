"""In which order waiting files are taken, and where a pass is cut into batches."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

from novapay_assets.ingestion.ledger import SurveyedFile
from novapay_assets.ingestion.places import place_of

# A backlog is cut between files, so a larger file is a batch of its own. Each batch reads a month of scores,
# so larger batches are quicker. This size takes 4 to 5 GB.
MAX_BATCH_RECORDS = 1_000_000


def in_order(files: list[SurveyedFile]) -> list[SurveyedFile]:
    """A close follows all that arrived before it, and precedes all that arrived after it."""
    # By storage's own stamp, since a copy can keep the time of a sender whose clock is fast.
    closes = sorted((file for file in files if file.closes), key=lambda file: file.entry.changed_at)
    times = [close.entry.changed_at for close in closes]
    stretches: list[list[SurveyedFile]] = [[] for _ in range(len(closes) + 1)]
    for file in files:
        if not file.closes:
            stretches[bisect_left(times, file.entry.changed_at)].append(file)
    return [
        file for at, stretch in enumerate(stretches) for file in _feeds_abreast(stretch) + closes[at : at + 1]
    ]


def _feeds_abreast(files: list[SurveyedFile]) -> list[SurveyedFile]:
    """Each feed's files in their order, and every feed the same share of the way through its records.

    Taken one feed after another, the first feed's year would be scored blind to the others' payments.
    """
    reference: list[SurveyedFile] = []
    feeds: defaultdict[str | None, list[SurveyedFile]] = defaultdict(list)
    for file in files:
        kind, feed = place_of(file.entry.path)
        (feeds[feed] if kind == "transactions" else reference).append(file)
    turns: list[tuple[float, SurveyedFile]] = []
    for own in feeds.values():
        before = list(accumulate((file.records for file in own), initial=0))
        turns += [(done / (before[-1] or 1), file) for done, file in zip(before, own, strict=False)]
    return reference + [file for _, file in sorted(turns, key=lambda turn: turn[0])]


def first_batch(files: list[SurveyedFile]) -> list[SurveyedFile]:
    """A close marks the end of its batch, so the batch ends with it."""
    records = 0
    for count, file in enumerate(files):
        if records and file.records and records + file.records > MAX_BATCH_RECORDS:
            return files[:count]
        if file.closes:
            return files[: count + 1]
        records += file.records
    return files
