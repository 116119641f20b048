"""Time to open a large A2L file with its memory image, beside the parser xba2l alone.

The files are generated: equally many maps, single values and measurements, each with the comments and
interface data that tools write. Each measurement runs in a new process. Usage: read_a2l.py [MB ...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import bincopy
import numpy as np

HEAD = """ASAP2_VERSION 1 61
/begin PROJECT P "" /begin MODULE M ""
/begin MOD_COMMON "" BYTE_ORDER MSB_LAST /end MOD_COMMON
/begin RECORD_LAYOUT RL_VALUE FNC_VALUES 1 UWORD ROW_DIR DIRECT /end RECORD_LAYOUT
/begin RECORD_LAYOUT RL_MAP AXIS_PTS_X 1 UBYTE INDEX_INCR DIRECT AXIS_PTS_Y 2 UBYTE INDEX_INCR DIRECT
  FNC_VALUES 3 UWORD COLUMN_DIR DIRECT /end RECORD_LAYOUT
"""
LABELS = """
/begin COMPU_METHOD CM_{n} "" RAT_FUNC "%8.3" "°C" COEFFS 0 {n}1 50 0 0 1 /end COMPU_METHOD
/begin CHARACTERISTIC KF_{n} /* name */ "Correction over speed and load, number {n}"
  MAP {address:#x} RL_MAP 0 CM_{n} -50 6000
  FORMAT "%8.3" EXTENDED_LIMITS -50 6000
  /begin AXIS_DESCR STD_AXIS speed NO_COMPU_METHOD 8 0 255 DEPOSIT ABSOLUTE /end AXIS_DESCR
  /begin AXIS_DESCR STD_AXIS load NO_COMPU_METHOD 8 0 255 DEPOSIT ABSOLUTE /end AXIS_DESCR
  /begin IF_DATA CANAPE_EXT 100 LINK_MAP "KF_{n}" {address:#x} 0x0 0 0x0 1 0x8F 0x0 /end IF_DATA
/end CHARACTERISTIC
/begin CHARACTERISTIC C_{n} /* name */ "Threshold, number {n}"
  VALUE {value_address:#x} RL_VALUE 0 CM_{n} -50 6000
  FORMAT "%8.3" EXTENDED_LIMITS -50 6000
/end CHARACTERISTIC
/begin MEASUREMENT signal_{n} /* name */ "Filtered signal, number {n}"
  UWORD CM_{n} 1 100 -50 6000
  FORMAT "%8.3" ECU_ADDRESS {address:#x}
  /begin IF_DATA CANAPE_EXT 100 LINK_MAP "signal_{n}" {address:#x} 0x0 0 0x0 1 0x8F 0x0 /end IF_DATA
/end MEASUREMENT
"""
RECORD = bytes([*range(8), *range(8)]) + np.arange(64 + 1, dtype="<u2").tobytes()
MEASURE = """
import sys, time
import kennfeld as kf
from xba2l.a2l_util import parse_a2l
def measured(name, work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(f"  {name}: {time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s CPU)")
    return result
image, a2l, reader = sys.argv[1:]
if reader == "xba2l":
    measured("xba2l, the A2L alone", lambda: parse_a2l(a2l, encoding="cp1252"))
else:
    dataset = measured("open both files", lambda: kf.read_calibration(image, a2l=a2l))
    measured("read one map", lambda: dataset["KF_7"])
    assert not measured("read every label", lambda: dataset.unread)
"""


def write(image, a2l, megabytes):
    """Write both files, and return the number of labels."""
    count = round(megabytes * 1e6 / len(LABELS.format(n=10_000, address=2**20, value_address=2**20)))
    parts = [HEAD]
    for n in range(count):
        address = n * len(RECORD)
        parts.append(LABELS.format(n=n, address=address, value_address=address + len(RECORD) - 2))
    a2l.write_text("".join(parts) + "/end MODULE /end PROJECT\n", encoding="cp1252")
    memory = bincopy.BinFile()
    memory.add_binary(RECORD * count)
    image.write_text(memory.as_ihex())
    return 2 * count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "ecu.hex")
        a2l = Path(folder, "ecu.a2l")
        for megabytes in map(float, sys.argv[1:] or [50]):
            count = write(image, a2l, megabytes)
            sizes = [f"{path.stat().st_size / 1e6:.0f} MB" for path in (a2l, image)]
            print(f"{sizes[0]} of A2L with {count} labels, and {sizes[1]} of Intel HEX", flush=True)
            for reader in ("kennfeld", "xba2l"):
                subprocess.run([sys.executable, "-c", MEASURE, image, a2l, reader], check=True)
