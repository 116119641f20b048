import pytest

BASE = """\
* A small dataset of our own
KONSERVIERUNG_FORMAT 2.0

FESTWERT T_MAX
   LANGNAME "Öltemperatur"
   EINHEIT_W "°C"
   WERT 130.000
END

STUETZSTELLENVERTEILUNG N_AXIS 3
*SST
   EINHEIT_X "1/min"
   ST/X 1000 2000 3000
END

GRUPPENKENNFELD KF_IGN 3 2
* tuned in summer
   LANGNAME "Spark advance"
   FUNKTION IGN
   EINHEIT_X "1/min"
   EINHEIT_Y "%"
   EINHEIT_W "deg"
*SSTX N_AXIS
*SSTY L_AXIS
   ST/X 1000 2000 3000
   ST/Y 20
   WERT 1000.02 2000.02 3000.02
   ST/Y 80
   WERT 1000.08 2000.08
   WERT 3000.08
END

KENNLINIE KL_COLD 8
   EINHEIT_X "°C"
   ST/X -30 -20 -10 0 10 20
   ST/X 40 90
   WERT 8 7 6 5 4 3
   WERT 2 1
END

FESTWERT MODE
   TEXT "eco mode"
END
"""


@pytest.fixture
def base_file(tmp_path):
    """Writes the dataset, with each (old, new) pair of texts replaced."""

    def write(*edits, name="base.dcm", encoding="utf-8", newline="\n"):
        text = BASE
        for old, new in edits:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / name).write_text(text, encoding, newline=newline)
        return tmp_path / name

    return write
