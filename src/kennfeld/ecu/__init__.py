"""The ECU's tables, its scalar parameters and functions of them: for fitting, calibrating and exporting.

`settings` describes a table and a parameter, `lookup` reads a table on the array API, and `functions`
parses and evaluates a formula of them. A `strategy` holds several such formulas with all that they read.
"""
