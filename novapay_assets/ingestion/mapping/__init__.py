"""Maps a file's rows of text to NOVAPAY's typed columns, by the feed's settings or a provider layout.

A *field* is what a file has, under the provider's name. A *column* is one of NOVAPAY's, declared in
`folders.py`. In code, `ours` is the name of a column and `theirs` the name or text in the file.

While a file is surveyed, `recognition` picks a layout, `columns` maps fields to columns, `conventions` infers
number and date formats, and `control_totals` and `misreadings` may refuse the file. While it is parsed,
`records` builds each record from the columns that `values` reads.
"""
