"""The workbench's routes: a router for each subject, each a few lines on top of the study's own code."""
