"""Numbers and names in sentences."""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shortened(name: str, most: int = 60) -> str:
    """A provider's name for something, cut to what a line can show."""
    return name if len(name) <= most else f"{name[: most - 1]}…"
