"""What the fits gain by the one place where kennfeld bypasses a library. The data are simulated.

`solvers.cholesky` calls LAPACK through ctypes, which lets go of Python's interpreter lock. Its plain
counterpart is `scipy.linalg.lapack`. Each variant cross-validates `Auto` on 1,000 rows in a new
process, three times in turn with the other.
"""

import resource
import subprocess
import sys
import time

import numpy as np
from auto_fit import emission
from scipy.linalg import lapack

from kennfeld.models import Auto, validate
from kennfeld.solvers import cholesky

VARIANTS = ("as it is", "SciPy's LAPACK")
REPEATS = 3


def call_through_scipy(name, matrix, *flags):
    """`cholesky._call`, also in place: the transpose of a C-ordered matrix is a Fortran-ordered one."""
    routine = lapack.get_lapack_funcs(name, (matrix,))
    if name == "potrf":
        return routine(matrix.T, clean=False, overwrite_a=True)[1]
    return routine(matrix.T, overwrite_c=True)[1]


def work(variant):
    """Print the wall time, the processor time, and the part of that which the system took."""
    if variant == "SciPy's LAPACK":
        cholesky._call = call_through_scipy
    channels = {"inputs": list("abcde"), "outputs": ["y"]}
    validate(Auto(), emission(40, seed=0), **channels, folds=2)  # so that no import is timed
    start = time.perf_counter()
    before = resource.getrusage(resource.RUSAGE_SELF)
    validate(Auto(), emission(1000, seed=0), **channels)
    after = resource.getrusage(resource.RUSAGE_SELF)
    system = after.ru_stime - before.ru_stime
    print(time.perf_counter() - start, after.ru_utime - before.ru_utime + system, system)


def main():
    times = {variant: [] for variant in VARIANTS}
    for _ in range(REPEATS):
        for variant in VARIANTS:
            done = subprocess.run([sys.executable, __file__, variant], stdout=subprocess.PIPE, check=True)
            times[variant].append([float(word) for word in done.stdout.split()])
    print(f"{'':22}{'wall [s]':>9}{'CPU':>7}{'system':>8}{'wall ratio':>12}")
    reference = np.median(times["as it is"], axis=0)[0]
    for variant, runs in times.items():
        wall, cpu, system = np.median(runs, axis=0)
        print(f"{variant:22}{wall:9.2f}{cpu:7.2f}{system:8.2f}{wall / reference:12.2f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        work(sys.argv[1])
    else:
        main()
