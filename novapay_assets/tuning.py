"""Memory settings for a process that is NOVAPAY's own. A project that imports NOVAPAY keeps its own."""

import gc
import os


def tune_process(keep_freed_seconds: int) -> None:
    """Call it before Arrow or an engine is imported."""
    # Imports make a million objects that never die. Looking through them takes seconds.
    gc.set_threshold(200_000, 20, 20)
    # Arrow and Sail read this as they load. The next query needs the memory that the last one freed.
    os.environ["MIMALLOC_PURGE_DELAY"] = str(keep_freed_seconds * 1000)
