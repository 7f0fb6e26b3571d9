"""A person's decisions: how they are drafted, rehearsed and applied."""
