"""The delay and lag on the virtual vehicle's coolant, fitted to few trips. All data are simulated.

    python benchmarks/slow_outputs.py [first seed] [seeds]

Each seed draws the training trips from 24 of 15 minutes, and the others are scored. With spikes, 0.3% of the
training readings are replaced by 999.
"""

import sys
import warnings

import numpy as np

import kennfeld as kf

warnings.simplefilter("ignore", kf.models.DataWarning)

TRIPS = kf.engines.VirtualVehicle().synthetic_trips(24, duration=900)


def with_spikes(log, share, random):
    is_spike = random.random(len(log)) < share
    return log.with_column(log.channel("coolant"), np.where(is_spike, 999, log["coolant"]))


def scores(seed, count, spike_share):
    """The RMSE over the unseen trips, and the share of their readings within the 90% bands."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(TRIPS))
    logs = [with_spikes(TRIPS[at], spike_share, random) for at in order[:count]]
    model = kf.dynamic.Auto(candidates=["lag"]).fit(logs, inputs=["rpm", "load"], outputs=["coolant"])
    errors = []
    stds = []
    for at in order[count:]:
        for trip in model.trips(TRIPS[at]):
            run = model.run(trip)
            errors.append(run.values - trip.y)
            stds.append(run.std)
    errors = np.vstack(errors)
    return np.sqrt(np.nanmean(errors**2)), np.mean(abs(errors) < 1.645 * np.vstack(stds))


def main(first="0", seeds="10"):
    for count, spike_share in ((2, 0), (4, 0), (6, 0), (6, 0.003)):
        found = [scores(seed, count, spike_share) for seed in range(int(first), int(first) + int(seeds))]
        rmse, within = np.mean(found, axis=0)
        print(f"{count} trips, {spike_share:.1%} spikes: RMSE {rmse:.1f} K, {within:.0%} in the 90% bands")


if __name__ == "__main__":
    main(*sys.argv[1:])
