"""Finds card numbers and security codes, and masks them before anything is stored.

`detection` works on single names and texts, and `masking` applies it to a file's rows. `card_like_ids` and
`id_evidence` decide about ids that only look like card numbers.
"""
