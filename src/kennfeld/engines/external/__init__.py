"""Outside simulators: a Python function, a program or an FMU, run point by point and stored run by run."""
