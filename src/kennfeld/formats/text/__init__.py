"""Delimited text, read in three steps. `reader` runs them.

1. Find the head and classify its rows: `head`, and `layout` for what follows from it.
2. Read the body with Arrow: `arrow`.
3. Read whatever is irregular row by row: `slow_path`, with `summaries`.

`blocks` and `splitting` cut a file into blocks and rows. `formats.cells` reads one cell, `columns` decides
how a column is read, and `table` collects the values. Workbooks take steps 1 and 3 too.
"""
