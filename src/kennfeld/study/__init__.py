"""Study files: their schema, the stages that they run, and the run folder."""
