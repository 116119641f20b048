"""Study files: their schema, the stages that they run, and the run folder.

`schema` reads a study, `runner` lists the stages in order, and `stage` says what a stage is.
"""
