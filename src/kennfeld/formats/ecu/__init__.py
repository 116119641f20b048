"""ECU datasets as DCM, CDFX or workbooks: read, changed, written back and compared."""
