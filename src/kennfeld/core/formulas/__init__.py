"""Formulas over channel names: objectives, limits, conditions on rows and derived channels.

`expressions` is the way in: it has `parsing` turn a text into one of `trees`, which it evaluates.
`unit_inference` then writes the conversions of units into a formula, with `terms` for what is known of each
part and `sums` for where two parts must agree. `scope` binds the result to a model's channels, and
`conditions` to the rows of a table. `bare_numbers` finds whose unit a study's plain numbers are in.
`time_functions` has those that only a log can use.
"""
