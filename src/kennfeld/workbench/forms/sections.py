"""The sections of a study as the page names and groups them."""

from typing import NamedTuple

PLAN = "Plan and test"
DATA = "Data"
MODELS = "Models"
CALIBRATION = "Calibration and control"
OTHER = "Other"


class Heading(NamedTuple):
    """How a section is offered to someone who has not met it yet."""

    title: str
    group: str
    purpose: str


# A section that is not listed is named after its key, under `OTHER`.
SECTIONS = {
    "design": Heading("Test plan", PLAN, "Steady-state runs over factors, within constraints."),
    "transient": Heading("Transient test plan", PLAN, "A time table of steps, ramps or multisines."),
    "simulate": Heading("Simulator", PLAN, "Run the plan on a virtual engine or another simulator."),
    "bench": Heading("Live test", PLAN, "Drive a bench through the plan, within protective limits."),
    "data": Heading("Measurements", DATA, "A table of steady points, or a log to take points from."),
    "pressure": Heading("Cylinder pressure", DATA, "Heat release, IMEP and burn angles from traces."),
    "logs": Heading("Logs", DATA, "Drives or transient bench runs, for a model with a memory."),
    "drive": Heading("Virtual drives", DATA, "Simulated trips of a vehicle, in the place of logs."),
    "ecu": Heading("ECU dataset", DATA, "The present calibration, which the study starts from."),
    "channels": Heading("Channels", DATA, "Short names, other units, and channels made by a formula."),
    "sweeps": Heading("Sweeps", DATA, "A curve through each sweep, and features such as MBT."),
    "screen": Heading("Screening", MODELS, "Find out which factors matter."),
    "model": Heading("Model", MODELS, "A model of each response over the inputs."),
    "validation": Heading("Validation", MODELS, "Choose the rows and tolerances that models are scored on."),
    "combustion": Heading("Combustion comparison", MODELS, "Compare the families of combustion models."),
    "thermal": Heading("Thermal model", MODELS, "Coolant and oil temperatures over a drive."),
    "confirm": Heading("Confirmation", MODELS, "Set new bench results beside the model."),
    "optimize": Heading("Optimisation", CALIBRATION, "The best settings or trade-offs at single points."),
    "calibrate": Heading("Maps", CALIBRATION, "The ECU's maps, optimised within limits."),
    "torque_structure": Heading(
        "Torque structure", CALIBRATION, "A spark efficiency curve and an inverse map."
    ),
    "suggest": Heading("Next runs", CALIBRATION, "The runs that would improve the maps most."),
    "control": Heading("Combustion control", CALIBRATION, "A cycle-to-cycle controller, and its trial."),
    "cooling": Heading("Predictive cooling", CALIBRATION, "A strategy that plans valve and fan ahead."),
    "export": Heading("Export", CALIBRATION, "The model and the maps as C, ONNX or an FMU."),
}
