"""A2L files (ASAM MCD-2 MC), which describe the labels of an ECU.

`description` parses the file, and `conversions` turns raw numbers into physical values. With these, `records`
reads a label from a memory image, and `labels` adds what the A2L knows to a label of any dataset.
"""
