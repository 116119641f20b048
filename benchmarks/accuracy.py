"""Held-out error of `Auto` on public measurements. Needs ../shared.

With --peer, scikit-learn's Gaussian process is scored on the same folds; for large tables, its boosted trees.
"""

import argparse
import time

import numpy as np
from gaussian_process import peer
from sklearn.ensemble import HistGradientBoostingRegressor
from timing import SHARED

import kennfeld as kf
from kennfeld.models import Auto, validate


def protocols():
    """Each one's table, count of inputs, and the masks of its held-out rows."""
    bosch = kf.read(SHARED / "data/bosch-si/engine1_normalized.xlsx", sheet="data")
    bosch = kf.Dataset({name: bosch[name] for name in bosch.names[1:]})
    airfoil = kf.read(SHARED / "data/airfoil/airfoil_self_noise.dat")
    plant = kf.read(SHARED / "data/power-plant/Folds5x2_pp.xlsx")
    row, vacuum = np.arange(len(bosch)), np.unique(plant["V"], return_inverse=True)[1]
    return {
        "bosch": (bosch, 4, [row % 5 == k for k in range(5)]),
        "bosch-blocks": (bosch, 4, [row // 20 % 5 == k for k in range(5)]),
        "airfoil": (airfoil, 5, [np.arange(len(airfoil)) % 5 == 0]),
        "power-plant": (plant, 4, [np.arange(len(plant)) % 5 == 0]),
        "power-plant-grouped": (plant, 4, [vacuum % 5 == 0]),
    }


def spoiled(data, outputs):
    """3% of each response's rows moved by 3 to 6 of its standard deviations."""
    random, count = np.random.default_rng(0), round(0.03 * len(data))
    for name in outputs:
        y = data[name].copy()
        moves = random.choice([-1, 1], count) * random.uniform(3, 6, count) * y.std()
        y[random.choice(len(y), count, replace=False)] += moves
        data = data.with_column(data.channel(name), y)
    return data


def score(data, inputs, outputs, folds, groups, prepare=lambda data, _: data):
    """For each output the pooled RMSE, and the coverage of the 90% intervals."""
    sums = np.zeros((2, len(outputs)))
    for held in folds:
        training = prepare(data.select(~held), outputs)
        found = validate(
            Auto(), training, inputs=inputs, outputs=outputs, groups=groups, test=data.select(held)
        )
        sums += held.sum() * np.array([[r.scores.rmse**2, r.scores.coverage] for r in found.responses]).T
    squares, coverage = sums / np.sum(folds)
    return np.sqrt(squares), coverage


def peer_score(data, inputs, outputs, folds):
    x, y = data.matrix(inputs), data.matrix(outputs)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    fit = (
        peer
        if len(x) < 2000
        else lambda x, y: HistGradientBoostingRegressor(random_state=0).fit(x, y).predict
    )
    errors = [np.column_stack([fit(x[~held], c)(x[held]) for c in y[~held].T]) - y[held] for held in folds]
    return np.sqrt(np.mean(np.vstack(errors) ** 2, axis=0))


def main():
    known = protocols()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(known), help=", ".join(known))
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--outliers", action="store_true", help=spoiled.__doc__.replace("%", "%%"))
    args = parser.parse_args()
    np.set_printoptions(precision=4, suppress=True, linewidth=150)
    for name in args.names:
        data, count, folds = known[name]
        table, start = (data, data.names[:count], data.names[count:], folds), time.perf_counter()
        groups = "V" if name.endswith("grouped") else None
        rmse, coverage = score(*table, groups)
        print(
            f"{name}, {time.perf_counter() - start:.0f} s\n  RMSE          {rmse}\n  coverage      {coverage}"
        )
        ratios = {"with outliers": score(*table, groups, spoiled)[0] / rmse} if args.outliers else {}
        ratios |= {"over the peer": rmse / peer_score(*table)} if args.peer else {}
        for label, ratio in ratios.items():
            print(f"  {label} {ratio}, geometric mean {np.exp(np.log(ratio).mean()):.3f}", flush=True)


if __name__ == "__main__":
    main()
