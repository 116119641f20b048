"""What the schema does not tell about a setting: how prominent it is, and where its values come from.

A setting needs no entry here. Without one it is named after its key, and is folded away unless it is
required or its table is small. An entry's key is `Class.key`, or a bare key that holds for every class.
"""

from typing import Literal, TypeAlias

from kennfeld.engines.virtual.engine_file import BUNDLED
from kennfeld.formats.registry import MEASUREMENT_ENDINGS
from kennfeld.workbench.root import DATASET_ENDINGS, MODEL_ENDING

Names: TypeAlias = Literal["channels", "inputs", "outputs", "factors"]

MAX_KEYS_UNFOLDED = 5

# By class, the keys that are shown first, in this order.
EVERYDAY = {
    "DesignSection": "factors constraints kind runs validation",
    "Factor": "range levels unit resolution",
    "TransientSection": "duration step factors rates constraints simulate",
    "SimulateSection": "engine noise outputs fixed",
    "SimulatedPrior": "engine runs",
    "LiveBench": "engine start protect max_step runs",
    "DataSection": "file keep steady",
    "PressureSection": "traces cylinder speed_rpm unit tdc_offset_deg",
    "LogsSection": "file test step",
    "DriveSection": "trips duration",
    "EcuSection": "dataset a2l",
    "ChannelSettings": "source unit",
    "ScreenSection": "factors responses",
    "DynamicModelSection": "inputs outputs kind",
    "Auto": "inputs outputs kind",
    "Combustion": "inputs outputs kind family engine",
    "GMDH": "inputs outputs kind neuron",
    "GaussianProcess": "inputs outputs kind",
    "MLP": "inputs outputs kind hidden",
    "MLPSearch": "inputs outputs kind time_limit_s",
    "Polynomial": "inputs outputs kind degree",
    "RBF": "inputs outputs kind",
    "Tables": "inputs outputs kind tables formula",
    "Table": "max_change min_hits resolution",
    "ValidationSection": "folds groups tolerances",
    "Compare": "families robustness",
    "ControlSection": "actuators targets trial",
    "Thermal": "inputs outputs model",
    "PredictiveCooling": "actuators limits horizon",
    "Optimize": "minimize maximize limits fixed",
    "ConfirmSection": "file tolerance",
    "Calibrate": "minimize maximize limits confidence axes maps fixed base cycle",
    "MapSettings": "label resolution max_step",
    "OptimisedTable": "resolution max_step",
    "Cycle": "file vehicle",
    "Vehicle": "mass_kg drag_area_m2 rolling max_torque_nm",
    "Export": "to precision",
}

LABELS = {
    "minimize": "Minimise",
    "maximize": "Maximise",
    "a2l": "A2L file",
    "dbc": "DBC file",
    "fmi": "FMI version",
    "fmu": "FMU",
    "tcn": "TCN",
    "convlstm": "ConvLSTM",
    "outputs": "Responses",
    "compare": "Compare with",
    "tdc_offset_deg": "TDC offset",
    "motored": "Motored trace",
    "rod_mm": "Connecting rod",
    "ChannelSettings.source": "Column or formula",
    "time": "Time channel",
    "LogsSection.step": "Time step",
    "keep": "Keep rows where",
    "Steady.keep": "Keep points where",
    "steady": "Steady points",
    "center_runs": "Centre runs",
    "DesignSection.validation": "Validation runs",
    "SimulateSection.keep": "Columns to keep",
    "engine": "Virtual engine",
    "Combustion.engine": "Engine data",
    "LiveBench.start": "Safe settings",
    "protect": "Protective limits",
    "LogsSection.test": "Test logs",
    "over": "Swept input",
    "FullLoad.over": "Over",
    "Sweeps.by": "Told apart by",
    "SuggestSection.count": "Runs in a batch",
    "Export.to": "Formats",
    "SavedModelSection.file": "Saved model",
}

# By the ending of a key.
UNITS = {
    "_kg_m2": "kg m²",
    "_mj_kg": "MJ/kg",
    "_k_kw": "K/kW",
    "_mm": "mm",
    "_m2": "m²",
    "_m": "m",
    "_l": "L",
    "_s": "s",
    "_deg": "deg",
    "_bar": "bar",
    "_rpm": "rpm",
    "_kg": "kg",
    "_nm": "Nm",
    "_k": "K",
    "_c": "°C",
    "_percent": "%",
}

# The names that are offered for a text, for the items of a list, or for the keys of a table of names.
NAMES: dict[str, Names] = {
    **dict.fromkeys(("inputs", "outputs", "responses", "time", "delay", "band", "groups"), "channels"),
    **dict.fromkeys(("holdout", "over", "by", "pool", "ScreenSection.factors"), "channels"),
    **dict.fromkeys(("axes", "maps", "functions", "modes", "variables", "ranges", "actuators"), "inputs"),
    **dict.fromkeys(("Calibrate.fixed", "Optimize.fixed", "Optimize.at", "rate_limits"), "inputs"),
    **dict.fromkeys(("max_slope", "monotonic", "extrapolate"), "inputs"),
    **dict.fromkeys(("tolerances", "targets", "response", "non_negative", "output", "cold"), "outputs"),
    **dict.fromkeys(("slow", "boundary_factors", "rates", "factor", "Reference.at"), "factors"),
    **dict.fromkeys(("LiveBench.start", "LiveBench.max_step", "FullLoad.over", "SweepPlan.over"), "factors"),
    **dict.fromkeys(("minimize", "maximize", "PredictiveCooling.limits"), "outputs"),
}
# Tables of names whose numbers are in the unit of the channel or factor of that name.
IN_UNIT_OF_NAME = (
    *("axes", "fixed", "at", "band", "ranges", "ControlSection.actuators", "PredictiveCooling.limits"),
    *("LiveBench.start", "LiveBench.max_step"),
)
# Every key of these classes names a channel.
CLASSES_OF_CHANNELS = ("Roles", "CoolingRoles")
# Their text is a formula. Names are offered, but any text may be typed.
FORMULAS = ("minimize", "maximize")

FILE_ENDINGS = {
    **dict.fromkeys(("file", "test", "traces", "motored"), MEASUREMENT_ENDINGS),
    **dict.fromkeys(("dataset", "Calibrate.base"), DATASET_ENDINGS),
    **dict.fromkeys(("SavedModelSection.file", "DynamicModelSection.base", "prior"), (MODEL_ENDING,)),
    "a2l": (".a2l",),
    "dbc": (".dbc",),
}

SUGGESTIONS = {"engine": BUNDLED}

EXAMPLES = {
    "constraints": "load <= 40 + speed / 50",
    "limits": "knock <= 1",
    "protect": "knock <= 1.2",
    "DataSection.keep": "speed > 800",
    "features": "argmax(torque)",
    "range": "0 100",
}

# By class, the key that a bare value in the place of its table stands for.
SHORTHANDS = {
    "Reference": "repeats",
    "Factor": "range",
    "SweepPlan": "over",
    "DerivedTable": "response",
    "Exclusion": "rows",
    "ChannelSettings": "source",
}
# These tables of names may also be written as a list of the names.
NAME_LISTS = ("axes", "categories", "modes")

# In Python these take an object too. A study gives only a name.
OBJECTS_IN_PYTHON = ("SimulateSection.engine", "SimulatedPrior.engine", "LiveBench.engine", "Calibrate.base")

# What serves only to reproduce a publication: whole settings, and single options.
PAPER_KEYS = (
    *("Combustion.delay", "Combustion.wiebe_factor", "Combustion.imep_constants"),
    *("Combustion.corrector_trainer", "RBF.output", "RBF.shared", "GMDH.topology"),
)
PAPER_OPTIONS = {
    "scheme": ("published",),
    "Optimize.method": ("gacmoo",),
    "Combustion.corrector": ("output",),
}

OPTION_LABELS = {
    "\t": "Tab",
    " ": "Space",
    "auto": "Automatic",
    "gp": "Gaussian process",
    "mlp": "Neural network",
    "mlp-search": "Neural network, with a search for its shape",
    "rbf": "Radial basis functions",
    "gmdh": "GMDH equations",
    "tables": "Curves and maps",
    "lag": "Delays and lags",
    "bank": "Filter bank",
    "d_optimal": "D-optimal",
    "box_behnken": "Box-Behnken",
    "lm": "Levenberg-Marquardt",
    "bayes": "Bayesian regularisation",
    "nsga2": "NSGA-II",
    "convlstm": "ConvLSTM",
    "relu": "ReLU",
    "matern12": "Matérn 1/2",
    "matern32": "Matérn 3/2",
    "matern52": "Matérn 5/2",
    **{name: name.upper() for name in ("tcn", "onnx", "fmu", "anova", "gacmoo")},
}
