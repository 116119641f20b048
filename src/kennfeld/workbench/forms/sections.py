"""The sections of a study as the page names and groups them."""

PLAN = "Plan and test"
DATA = "Data"
MODELS = "Models"
CALIBRATION = "Calibration"
OTHER = "Other"

# By key, the title and the group. A section that is not listed is named after its key, under `OTHER`.
SECTIONS = {
    "design": ("Test plan", PLAN),
    "transient": ("Transient test plan", PLAN),
    "simulate": ("Simulator", PLAN),
    "bench": ("Live test", PLAN),
    "data": ("Measurements", DATA),
    "pressure": ("Cylinder pressure", DATA),
    "logs": ("Logs", DATA),
    "drive": ("Virtual drives", DATA),
    "ecu": ("ECU dataset", DATA),
    "channels": ("Channels", DATA),
    "sweeps": ("Sweeps", DATA),
    "screen": ("Screening", MODELS),
    "model": ("Model", MODELS),
    "validation": ("Validation", MODELS),
    "combustion": ("Combustion comparison", MODELS),
    "thermal": ("Thermal model", MODELS),
    "confirm": ("Confirmation", MODELS),
    "optimize": ("Optimisation", CALIBRATION),
    "calibrate": ("Maps", CALIBRATION),
    "torque_structure": ("Torque structure", CALIBRATION),
    "suggest": ("Next runs", CALIBRATION),
    "control": ("Combustion control", CALIBRATION),
    "cooling": ("Predictive cooling", CALIBRATION),
    "export": ("Export", CALIBRATION),
}
