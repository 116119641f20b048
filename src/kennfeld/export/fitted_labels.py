"""A model of fitted tables in terms of its labels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from kennfeld.core.arrays import Array
from kennfeld.export.labels import Calibratable, Label
from kennfeld.models.model import Model
from kennfeld.models.protocol import FittedModel
from kennfeld.models.tables.lookups import Lookups, parsed


def calibratable_model(model: FittedModel) -> Calibratable | None:
    """None if it has no tables.

    Each formula is evaluated in engineering units, as an ECU would. The model's own way through coded inputs
    and a standardised response gives the same numbers, which the export checks.
    """
    if not isinstance(model, Model):
        return None
    labels_by_response = [_labels_of(response.regressor) for response in model.responses]
    if not any(labels_by_response):
        return None

    def outputs(readings: Mapping[Label, Any], inputs: Array) -> Array:
        xp = inputs.__array_namespace__()
        results = []
        for response, labels in zip(model.responses, labels_by_response, strict=True):
            regressor = response.regressor
            if not isinstance(regressor, Lookups):  # an output that never changed has no table
                results.append(response.value(regressor.mean(model.boundary.code(inputs[None]))))
                continue
            values = {name: inputs[at : at + 1] for at, name in enumerate(regressor.inputs)}
            for label in labels:
                reading = readings[label]
                values[label.name] = reading if label.axes else partial(_constant_curve, reading)
            formula = parsed(regressor.formula, tuple(label.name for label in labels))
            result = formula(values, xp)
            results.append(xp.maximum(result, 0.0) if response.non_negative else result)
        return xp.concat(results)

    every_label = tuple(label for labels in labels_by_response for label in labels)
    return Calibratable(labels=every_label, outputs=outputs)


def _labels_of(regressor: Any) -> list[Label]:
    if not isinstance(regressor, Lookups):
        return []
    labels = []
    for table in regressor.tables:
        if table.is_parameter:  # the formula looks it up like a curve
            labels.append(Label(name=table.label, values=table.values.ravel(), quantity=table.quantity))
        else:
            labels.append(Label.of_table(table))
    return labels


def _constant_curve(value: Array, *position: Array) -> Array:
    return value
