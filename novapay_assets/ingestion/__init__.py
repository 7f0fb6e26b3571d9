"""Turns the files in landing into records in the bronze table. Start reading at `bronze.py`.

landing/   which files are new, and in which order they are ingested
reader/    a file's bytes to rows of text, for each file format
cards/     detection and masking of card numbers
mapping/   rows of text to NOVAPAY's typed columns, by a feed's settings or a provider layout
values/    parsers for amounts, times and currencies
suggest/   the settings that `novapay feed try` proposes
"""
