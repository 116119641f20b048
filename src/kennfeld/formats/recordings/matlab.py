"""MATLAB files: version 5 through SciPy, and 7.3 through h5py."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.timebase import is_time_name, seconds
from kennfeld.formats.limits import check_table
from kennfeld.formats.options import ReadOptions, choose_sheet
from kennfeld.formats.recordings.signals import Signal, library, refusing_damage, split_array

_NUMERIC = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
_DEEPEST = 20


@dataclass(frozen=True)
class _Variable:
    """A numeric array, or None for an object. HDF5 holds an array transposed, and loads it on demand."""

    path: tuple[str, ...]
    array: Any

    def load(self) -> Any:
        return np.squeeze(self.array if isinstance(self.array, np.ndarray) else self.array[()].T)


def read_matlab(path: Path, options: ReadOptions) -> list[Signal]:
    """The vectors and matrix columns, in structs too. Single numbers and text are not channels."""
    from scipy.io.matlab import matfile_version

    with refusing_damage(path.name, "a MATLAB file"), ExitStack() as stack:
        if matfile_version(str(path))[0] == 2:
            file = stack.enter_context(library("h5py", "matlab", path.name).File(path))
            found = list(_walk_hdf5(file, ()))
        else:
            found = list(_walk(_load(path), ()))
        if options.sheet is not None:
            structs = list(dict.fromkeys(v.path[0] for v in found))
            sheet = choose_sheet(structs, options.sheet, path.name)
            found = [v for v in found if v.path[0] == sheet]
        variables = [v for v in found if v.array is not None and prod(v.array.shape) > 1]
        if not variables and (objects := [".".join(v.path) for v in found if v.array is None]):
            raise InputError(
                f"{path.name} holds only objects, such as a timeseries or table, that MATLAB alone can read "
                f"({listing(objects)}); save their columns as plain vectors, or use writetable"
            )
        return _signals(variables or [v for v in found if v.array is not None], path.name, options)


def _signals(variables: list[_Variable], source: str, options: ReadOptions) -> list[Signal]:
    # Structs that each bring their own clock are several time bases.
    clocks = {v.path[:-1]: v for v in variables if is_time_name(v.path[-1]) and _is_vector(v)}
    clocks = clocks if len(clocks) > 1 else {}
    variables = [v for v in variables if clocks.get(v.path[:-1]) is not v]
    counts = Counter(v.path[-1] for v in variables)
    channels = [Channel(v.path[-1] if counts[v.path[-1]] == 1 else ".".join(v.path)) for v in variables]
    wanted = options.wanted(channels, source)
    check_table(sum(prod(variables[at].array.shape) for at in wanted), 1, source)
    times = {
        struct: seconds(Dataset({clock.path[-1]: clock.load()}, source=source))
        for struct, clock in clocks.items()
    }
    lengths = {prod(variables[at].array.shape) for at in wanted if _is_vector(variables[at])}
    signals = []
    for at in wanted:
        values, place = np.atleast_1d(variables[at].load()), variables[at].path
        if values.ndim == 2 and len(values) not in lengths and values.shape[1] in lengths:
            values = values.T
        time = next((times[place[:n]] for n in reversed(range(len(place))) if place[:n] in times), None)
        time = time if time is not None and len(time) == len(values) else None
        signals += split_array(channels[at], values, time, first=1)
    return signals


def _is_vector(variable: _Variable) -> bool:
    return sum(size > 1 for size in variable.array.shape) <= 1


def _load(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy names every object "None", and warns of the second
        try:
            sizes = [prod(shape) for _, shape, _ in whosmat(str(path))]
        except TypeError:  # an object has no shape
            sizes = []
        check_table(sum(sizes), 1, path.name)
        content = loadmat(str(path), simplify_cells=True)
    return {name: value for name, value in content.items() if not name.startswith("__")}


def _walk(node: Any, path: tuple[str, ...]) -> Iterator[_Variable]:
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _walk(child, (*path, name))
    elif isinstance(node, list) and node and all(isinstance(item, dict) for item in node):
        if all(np.isscalar(value) for item in node for value in item.values()):  # a struct for each row
            yield from _walk({name: np.array([item[name] for item in node]) for name in node[0]}, path)
        else:
            for number, item in enumerate(node, start=1):
                yield from _walk(item, (*path[:-1], f"{path[-1]}({number})"))
    elif type(node).__name__ == "MatlabOpaque":
        first = node.ravel()[0][0]  # before SciPy 1.18, the object's name stands only here
        yield _Variable((*path[:-1], first.decode()) if first and isinstance(first, bytes) else path, None)
    elif (
        isinstance(node, np.ndarray | float | int) and np.asarray(node).dtype.kind in "fiub" and np.size(node)
    ):
        yield _Variable(path, np.asarray(node))


def _walk_hdf5(group: Any, path: tuple[str, ...]) -> Iterator[_Variable]:
    for name in group:
        # MATLAB writes no links, and one could lead to any other file.
        if name.startswith("#") or type(group.get(name, getlink=True)).__name__ != "HardLink":
            continue
        node = group[name]
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        if "MATLAB_object_decode" in node.attrs:
            yield _Variable((*path, name), None)
        elif not hasattr(node, "dtype"):
            if kind == "struct" and len(path) < _DEEPEST:
                yield from _walk_hdf5(node, (*path, name))
        elif kind in _NUMERIC and node.dtype.kind in "fiub" and _holds_its_values(node):
            yield _Variable((*path, name), node)


def _holds_its_values(node: Any) -> bool:
    return not ("MATLAB_empty" in node.attrs or node.external or node.is_virtual)
