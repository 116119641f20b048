"""What each file of a run is for, in the words of the report and the workbench."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from kennfeld.report.serialised import FileOut

_TO_IMPORT = "to import into INCA, CANape or another calibration tool"

# Patterns of file names. The first that matches counts, and the files are listed in this order.
_PURPOSES = {
    "maps.dcm": f"The audited maps as DCM, {_TO_IMPORT}.",
    "maps.cdfx": f"The audited maps as CDFX, {_TO_IMPORT}.",
    "changed.*": "Only the labels that differ from the base dataset, to merge into it.",
    "maps.xlsx": "The audited maps as a workbook, with the cells that lack measurements marked.",
    "maps.csv": "The audited maps as a table, with a row for each cell.",
    "torque_structure.dcm": f"The maps, the efficiency curve and the inverse table as DCM, {_TO_IMPORT}.",
    "torque_structure.cdfx": f"The maps, the efficiency curve and the inverse table as CDFX, {_TO_IMPORT}.",
    "torque_structure.xlsx": "The maps, the efficiency curve and the inverse table as a workbook.",
    "tables.xlsx": "The fitted tables as a workbook, with the cells that lack measurements marked.",
    "tables.*": f"The fitted tables and parameters, {_TO_IMPORT}.",
    "optimum.csv": "The best settings at each operating point, with their predicted responses.",
    "confirmation.csv": "Runs to measure at the bench, to confirm the maps before you rely on them.",
    "suggested.csv": "The runs to measure next, which are expected to improve the maps most.",
    "cycle-run*.csv": "The settings and the predicted responses at each time step of a cycle.",
    "control.csv": "Each engine cycle of the controller's trial.",
    "cooling-*.csv": "The cooling controller's run on one test trip.",
    "model.kfm": "The model, to predict with, to use in another study, or as the prior of a later engine.",
    "*.c": "C source code, for an ECU or a real-time system.",
    "*.h": "The header of the C code, with its inputs, outputs and units.",
    "*.a2l": "The description of the C code's labels, for a calibration tool.",
    "*.onnx": "An ONNX file, for any ONNX runtime.",
    "*.fmu": "An FMU, for Simulink or another simulator that reads FMI.",
    "sweeps.csv": "A row for each sweep, with its fixed inputs and its features.",
    "pressure.csv": "The results of the pressure analysis, averaged over each operating point's cycles.",
    "pressure-cycles.csv": "The results of the pressure analysis for each engine cycle.",
    "bench-runs.csv": "The runs of the live test, which the model is fitted on.",
    "bench-readings.csv": "Every reading of the live test, also those on the way to a run.",
    "test-trip.csv": "One test trip as a plain log, to try the model's predictions on.",
    "plan.csv": "The run sheet, for the bench's automation.",
    "plan.xlsx": "The run sheet as a workbook, to fill in at the bench.",
    "transient-plan.csv": "The time table of the transient test, for the bench's automation.",
    "simulated.csv": "The plan with its simulated responses.",
    "comparison.csv": "The simulator's results beside the bench's.",
    "engine-fitted.toml": "The virtual engine with its fitted constants, to use in another study.",
    "report.html": "The whole report as one page, to archive or to send. It needs no network.",
    "results.json": "The report's figures, for scripts.",
    "*": "",
}


def with_purposes(names: Iterable[str]) -> list[FileOut]:
    """The files of these names, the most wanted first."""
    unlisted = set(names)
    files = []
    for pattern, purpose in _PURPOSES.items():
        matching = sorted(name for name in unlisted if fnmatchcase(name, pattern))
        files += [FileOut(name=name, purpose=purpose) for name in matching]
        unlisted.difference_update(matching)
    return files
