"""Memory settings for the processes that NOVAPAY starts. A project that imports NOVAPAY keeps its own."""

import gc
import os


def configure_memory(keep_freed_seconds: int) -> None:
    """Tunes the garbage collector and the allocator. Call it before Arrow or an engine is imported."""
    # Imports create a million objects that are never freed, and scanning them takes seconds.
    gc.set_threshold(200_000, 20, 20)
    # Arrow and Sail read this as they load. Freed memory is kept, since the next query will need it again.
    os.environ["MIMALLOC_PURGE_DELAY"] = str(keep_freed_seconds * 1000)
