"""The ECU's tables, its scalar parameters and functions of them: for fitting, calibrating and exporting.

`settings` describes a table and a parameter, and `functions` parses and evaluates a formula of them.
A `strategy` holds several such formulas with all that they read. `core.lookup` reads a table.
"""
