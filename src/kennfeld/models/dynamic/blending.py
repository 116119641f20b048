"""Choosing a blend's weights, and its standard deviation, from the candidates' held-out errors.

The weights w of an output minimise the mean of (Σ wᵢ eᵢ)² over the held-out errors e of its candidates,
with w ≥ 0 and Σ w = 1. Large errors are weighted down as by a Huber loss, so that no single event decides.
A candidate that would get little weight is dropped, which keeps the model small.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.models.dynamic.blend import BlendPart, BlendSystem, Selection, signals_of
from kennfeld.models.dynamic.candidate import FoldedTrips
from kennfeld.models.dynamic.error_scale import ErrorScale
from kennfeld.models.dynamic.held_out import HeldOutFit
from kennfeld.models.dynamic.trips import forward_filled

MIN_WEIGHT = 0.1

_REWEIGHTINGS = 4
_HUBER_WIDTH = 2.0  # in RMS errors


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """A kind, fitted to the outputs at these positions."""

    kind: str
    outputs: tuple[int, ...]
    fit: HeldOutFit

    def held_out(self, output: int) -> Floats:
        """Its held-out predictions of one output, for all trips below each other."""
        return np.concatenate([trip[:, self.outputs.index(output)] for trip in self.fit.values])


def fit_blend(candidates: Sequence[Candidate], folded: FoldedTrips) -> HeldOutFit:
    """The blend of the candidates, and the same blend of their held-out runs."""
    trips = folded.trips
    readings = trips.y
    weights, errors = _weights_and_errors(candidates, folded)
    blended = np.zeros(readings.shape)
    for position, output in zip(*np.nonzero(weights), strict=True):
        blended[:, output] += weights[position, output] * candidates[position].held_out(output)
    blended = folded.floor.hard(blended)

    parts = []
    weights_by_kind = {kind: np.zeros(len(trips.outputs)) for kind in errors}
    for candidate, own in zip(candidates, weights, strict=True):
        weights_by_kind[candidate.kind] += own
        if own.any():
            part = BlendPart(
                kind=candidate.kind,
                system=candidate.fit.system,
                outputs=candidate.outputs,
                weights=own[list(candidate.outputs)],
            )
            parts.append(part)
    selection = Selection(
        timing=folded.timing,
        errors=errors,
        weights=weights_by_kind,
        blend_errors=np.sqrt(np.nanmean((blended - readings) ** 2, axis=0)),
        has_whole_trips=folded.folds.has_whole_trips,
    )
    values = np.split(blended, np.cumsum([len(trip.y) for trip in trips.trips])[:-1])
    system = BlendSystem(
        parts=tuple(parts),
        inputs=folded.inputs,
        outputs=folded.outputs,
        floor=folded.floor,
        error_scale=_error_scale(folded, values),
        selection=selection,
    )
    return HeldOutFit(system=system, values=tuple(values))


def _weights_and_errors(
    candidates: Sequence[Candidate], folded: FoldedTrips
) -> tuple[Floats, dict[str, Floats]]:
    """The weights, shape (candidates, outputs), and each kind's RMSE on the rows that all held out."""
    channels = folded.trips.outputs
    readings = folded.trips.y
    weights = np.zeros((len(candidates), len(channels)))
    rms_errors = {candidate.kind: np.full(len(channels), np.nan) for candidate in candidates}
    for output, channel in enumerate(channels):
        rivals = [at for at, candidate in enumerate(candidates) if output in candidate.outputs]
        if not rivals:
            raise InputError(f'no candidate can model "{channel.name}"', remedy='add "bank" to candidates')
        predictions = np.array([candidates[at].held_out(output) for at in rivals])
        errors = predictions - readings[:, output]
        # Errors count as they did in training: relative to the prediction, if the output has a floor.
        own = folded.with_outputs((output,))
        relative = errors * own.floor.error_weights(own.outputs.standardised(predictions.mean(axis=0)))
        weights[rivals, output] = blend_weights(list(relative))
        is_common = np.isfinite(errors).all(axis=0)
        for at, error in zip(rivals, errors, strict=True):
            rms_errors[candidates[at].kind][output] = np.sqrt(np.mean(error[is_common] ** 2))
    return weights, rms_errors


def _error_scale(folded: FoldedTrips, held_out: Sequence[Floats]) -> ErrorScale:
    signals = []
    errors = []
    for trip, values in zip(folded.trips.trips, held_out, strict=True):
        errors.append((values - trip.y) / folded.outputs.scale)
        # Where a TCN trained on a trip, there is no held-out prediction, and the readings stand in.
        outputs = forward_filled(np.where(np.isnan(values), trip.y, values), trip.y[0])
        signals.append(signals_of(folded.inputs, folded.outputs, trip.x, outputs))
    folds = []
    independent = []
    for output, timing in enumerate(folded.timing):
        folds.append(folded.folds_of(output).of_steps)
        # An error lasts as long as its output remembers, but ends with its trip.
        independent.append(sum(max(len(trip) / max(timing.memory, 1), 1) for trip in errors))
    return ErrorScale.fit(signals, errors, folds, independent)


def blend_weights(errors: Sequence[Floats]) -> Floats:
    """For one output, from each candidate's held-out errors. Rows count where every candidate has one."""
    table = np.column_stack(errors)
    table = table[np.isfinite(table).all(axis=1)]
    kept = list(range(len(errors)))
    while True:
        shares = _robust_shares(table[:, kept])
        if shares.min() >= MIN_WEIGHT:
            break
        del kept[int(shares.argmin())]
    weights = np.zeros(len(errors))
    weights[kept] = shares
    return weights


def _robust_shares(errors: Floats) -> Floats:
    """By iteratively reweighted least squares."""
    row_weights = np.ones(len(errors))
    for _ in range(_REWEIGHTINGS):
        shares = _least_squares_shares((errors.T * row_weights) @ errors)
        squares = (errors @ shares) ** 2
        row_weights = 1 / np.sqrt(1 + squares / (_HUBER_WIDTH**2 * squares.mean() + 1e-300))
    return shares


def _least_squares_shares(gram: Floats) -> Floats:
    """The w ≥ 0 with Σ w = 1 that minimises wᵀ G w.

    With G = L Lᵀ, the v ≥ 0 that minimises |Lᵀ v|² + (Σ v − 1)² is a multiple of it.
    """
    from scipy.optimize import nnls

    count = len(gram)
    gram = gram / max(np.diag(gram).min(), 1e-12 * np.trace(gram), 1e-300)
    factor = np.linalg.cholesky(gram + 1e-9 * np.diag(np.diag(gram) + 1))
    multiple, _ = nnls(np.vstack([factor.T, np.ones(count)]), np.r_[np.zeros(count), 1])
    return np.asarray(multiple / multiple.sum())
