"""Turn the University of Alberta's Test_502_NoPress.mat into cycles.csv, one row a cycle."""

import argparse
from pathlib import Path

import numpy as np

import kennfeld as kf

INPUTS = {
    "injection [deg]": "mabx_SOImain",
    "diesel_duration [s]": "mabx_DOImain",
    "hydrogen_duration [s]": "mabx_DOI_H2",
    "pilot_to_main": "mabx_P2M",
}
RESPONSES = {
    "ca10 [deg]": "fpga_lastCycle_agMFB10",
    "ca50 [deg]": "fpga_lastCycle_agMFB50",
    "ca90 [deg]": "fpga_lastCycle_agMFB90",
    "imep [Pa]": "fpga_lastCycle_IMEP",
}
MODE, TRAINED = "mabx_Control_Mode", 0.8


def cycles(recording):
    """The bench logs each cycle's responses with the next cycle's inputs, so they move up a row."""
    log = kf.read(recording, channels=[*INPUTS.values(), *RESPONSES.values(), MODE])
    running = log[MODE] == 2
    rows = np.flatnonzero(running[:-1] & running[1:])
    columns = {header: log[name][rows] for header, name in INPUTS.items()}
    columns |= {header: log[name][rows + 1] for header, name in RESPONSES.items()}
    injection = columns["injection [deg]"]
    # A setting is held for about 20 cycles, which must stay on one side of every split.
    columns["setting"] = np.cumsum(np.diff(injection, prepend=injection[0]) != 0)
    columns["part"] = np.where(np.arange(len(rows)) < int(TRAINED * len(rows)), "train", "test")
    return kf.Dataset(columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    kf.formats.write_table(Path(__file__).with_name("cycles.csv"), cycles(parser.parse_args().recording))
