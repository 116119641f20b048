"""Polynomials, with terms chosen stepwise by leave-one-out error."""

from functools import partial
from itertools import combinations_with_replacement
from math import comb
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.monomials import Monomials, terms
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.recipe import Recipe

MAX_TERMS = 5000
_SHORTLIST = 8  # the terms that explain most; only for these is the leave-one-out error computed
_PATIENCE = 4  # terms added without gain before the search stops: some help only in pairs
_LEAST_DIAGONAL = 1e-8


class Polynomial(Recipe):
    """A least-squares polynomial in the inputs.

    Sigma holds the coefficients' uncertainty and the lack of fit, which is estimated from how
    much the residuals of neighbouring points agree.

    Attributes:
        degree: The highest total degree of a term.
        stepwise: Keep only the terms that lower the leave-one-out error. Otherwise keep every
            term that the data can tell apart from the others.
    """

    picks_terms: ClassVar[bool] = True

    kind: Literal["polynomial"] = "polynomial"
    degree: int = Field(default=2, ge=1, le=8)
    stepwise: bool = True

    def check(self, training: Training) -> None:
        super().check(training)
        if (count := comb(len(training.inputs) + self.degree, self.degree)) > MAX_TERMS:
            raise InputError(
                f"degree {self.degree} has {count} terms, and the limit is {MAX_TERMS}; lower it"
            )

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        products = combinations_with_replacement(range(sample.x.shape[1] + 1), self.degree)
        factors = np.array(sorted(products, key=np.count_nonzero), dtype=np.int64)
        design = terms(sample.x, factors)
        chosen = _prune(design, target, _grow(design, target)) if self.stepwise else _independent(design)
        if len(chosen) >= len(target):
            raise InputError(
                f"too few rows: {len(target)} cannot determine the {len(factors)} terms of degree "
                f"{self.degree} and their error; lower the degree or set stepwise = true"
            )
        chosen.sort()
        design = design[:, chosen]
        coefficients = np.asarray(np.linalg.lstsq(design, target)[0], dtype=float)
        build, choices = (
            partial(Monomials, factors[chosen], coefficients),
            len(chosen) if self.stepwise else 0,
        )
        return linearised_fit(sample.x, target, design @ coefficients, design, build, choices=choices)


def _press(residual: Floats, diagonal: Floats) -> Floats:
    """The sum of squared leave-one-out errors, down each column; infinite if a row fits itself."""
    errors = np.sum((residual / np.maximum(diagonal, _LEAST_DIAGONAL)) ** 2, axis=0)
    return np.where(diagonal.min(axis=0) > _LEAST_DIAGONAL, errors + 1e-20, np.inf)


def _grow(design: Floats, target: Floats) -> list[int]:
    """Forward selection. The candidates are kept orthogonal to the chosen terms, so nothing is refitted."""
    rows, toll = len(target), np.exp(1 / len(target))
    rest, floor = design - design.mean(axis=0), 1e-12 * np.sum(design**2, axis=0)
    residual, diagonal = target - target.mean(), np.full(rows, 1 - 1 / rows)
    chosen, kept, least = [0], 1, float(_press(residual, diagonal))
    while len(chosen) - kept < _PATIENCE and len(chosen) < rows - 2:
        norms = np.einsum("ij,ij->j", rest, rest)
        if not len(usable := np.flatnonzero(norms > floor)):
            break
        # Rounded, so that of two terms that the data cannot tell apart the simpler one is taken.
        gains = ((residual @ rest)[usable] ** 2 / norms[usable]).astype(np.float32)
        shortlist = np.sort(usable[np.argsort(-gains, kind="stable")[:_SHORTLIST]])
        directions = rest[:, shortlist] / np.sqrt(norms[shortlist])
        residuals = residual[:, None] - directions * (residual @ directions)
        diagonals = diagonal[:, None] - directions**2
        errors = _press(residuals, diagonals)
        pick = int(np.argmax(errors <= errors.min() * (1 + 1e-9)))
        residual, diagonal = residuals[:, pick], diagonals[:, pick]
        rest -= np.outer(directions[:, pick], directions[:, pick] @ rest)
        chosen.append(int(shortlist[pick]))
        if errors[pick] * toll ** (len(chosen) - kept) < least:
            kept, least = len(chosen), float(errors[pick])
    return chosen[:kept]


def _prune(design: Floats, target: Floats, chosen: list[int]) -> list[int]:
    """Backward elimination of the terms that later ones have made idle."""
    while len(chosen) > 1:
        basis, triangle = np.linalg.qr(design[:, chosen])
        residual, diagonal = target - basis @ (basis.T @ target), 1 - np.sum(basis**2, axis=1)
        own = basis @ np.linalg.inv(triangle).T[:, 1:]  # what each term adds to all the others
        own /= np.linalg.norm(own, axis=0)
        errors = _press(residual[:, None] + own * (target @ own), diagonal[:, None] + own**2)
        if errors.min() > _press(residual, diagonal) * np.exp(1 / len(target)):
            break
        del chosen[1 + int(errors.argmin())]
    return chosen


def _independent(design: Floats) -> list[int]:
    """Each term that is no combination of simpler ones."""
    rest, chosen = design.copy(), []
    for term, size in enumerate(np.linalg.norm(design, axis=0)):
        if (norm := np.linalg.norm(rest[:, term])) > 1e-6 * size:
            direction = rest[:, term] / norm
            rest[:, term:] -= np.outer(direction, direction @ rest[:, term:])
            chosen.append(term)
    return chosen
