"""Numbers and names in sentences."""

import json


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quoted(name: str) -> str:
    """As TOML writes a text, so that a setting in a message can be copied."""
    return json.dumps(name, ensure_ascii=False)


def shortened(name: str, most: int = 60) -> str:
    """A provider's name for something, cut to what a line can show."""
    return name if len(name) <= most else f"{name[: most - 1]}…"
