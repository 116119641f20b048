"""From a study's logs to the trips that a dynamic model is fitted and tested on. Two stages share this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kennfeld.core.channels import define_channels
from kennfeld.core.errors import located
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.writing import write_table
from kennfeld.models.dynamic.recipe import usable_for_training
from kennfeld.models.dynamic.trips import Trips
from kennfeld.report.sections.logs import trips_section
from kennfeld.study.stage import Job, ReportEntry
from kennfeld.study.stages.data import with_delays_of_short_names
from kennfeld.study.stages.logs import Drives

SAMPLE_LOG = "test-trip.csv"


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyTrips:
    """The trips to fit on and those to test on, which share no row, and how their logs were read."""

    training: Trips
    test: Trips
    preprocessing: Preprocessing


def cut_trips(
    job: Job, drives: Drives, inputs: Sequence[str], outputs: Sequence[str], *, may_cut_trips: bool = False
) -> StudyTrips:
    """Cut the logs into trips, with the study's `[channels]`.

    Args:
        may_cut_trips: If one whole trip would be more than the test's share, test on the end of each.
    """
    with located(job.name):
        first_log, derivations = define_channels(
            drives.logs[0], job.channels, time=drives.sampling.time, base=job.base
        )
        trips = Trips.collect(drives.logs, inputs, outputs, replace(drives.sampling, derivations=derivations))
        if drives.test_logs:
            test = trips.of(drives.test_logs)
        elif may_cut_trips and len(trips) * drives.test_share < 0.99:
            trips, test = trips.split_in_time(drives.test_share)
        else:
            trips, test = trips.split(drives.test_share, job.seed)
        test.require_unseen(trips)
        trips = usable_for_training(trips)
    preprocessing = with_delays_of_short_names(drives.preprocessing, first_log, derivations)
    return StudyTrips(training=trips, test=test, preprocessing=preprocessing)


def write_sample_log(job: Job, drives: Drives, test: Trips) -> None:
    """A file to try `kennfeld predict` on: the log of the first test trip."""
    write_table(job.output(SAMPLE_LOG), drives.logs_of(test.trips[0])[0])


def describe_trips(drives: Drives, cut: StudyTrips) -> ReportEntry:
    """Which trips there are, what each was used for, and the notes on their logs."""
    reading_notes = [note for log in (*drives.logs, *drives.test_logs) for note in log.notes]
    notes = list(dict.fromkeys([*drives.notes, *reading_notes, *cut.training.notes, *cut.test.notes]))
    summary = {
        "training": [trip.name for trip in cut.training.trips],
        "test": [trip.name for trip in cut.test.trips],
        "step": cut.training.sampling.step,
        "simulated": drives.simulated,
        "notes": notes,
    }
    section = trips_section(cut.training, cut.test, notes, simulated=drives.simulated)
    return ReportEntry("trips", summary, section)
