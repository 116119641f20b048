"""The report on how networks were trained and searched for."""

import numpy as np

from kennfeld.models.networks.network import Network, SearchLog
from kennfeld.models.networks.trainer import Trained
from kennfeld.report.figure import BLUE, SERIES, Figure
from kennfeld.report.page import Block, Figures, Heading, Section, Table, Text, count

_MOST_LISTED = 20


def history_figure(members: tuple[Trained, ...]) -> Figure:
    """The errors of each member, epoch by epoch."""
    figure = Figure(360)
    panel = figure.panel(x="Epoch", y="Mean squared error of the standardised responses")
    panel.axis("y")["type"] = "log"
    for at, (member, colour) in enumerate(zip(members, SERIES, strict=False), 1):
        for kind, errors, dash in (
            ("training", member.training_error, "dot"),
            ("validation", member.validation_error, "solid"),
        ):
            if len(errors):
                panel.line(np.arange(1, len(errors) + 1), errors, colour, dash, name=f"{at}: {kind} error")
    figure.legend()
    return figure


def generation_figure(search: SearchLog) -> Figure:
    """The spread of the validation errors in each generation."""
    figure = Figure(360)
    panel = figure.panel(x="Generation", y="Validation error")
    panel.axis("y")["type"] = "log"
    for at, errors in enumerate(search.generations):
        sound = errors[np.isfinite(errors)]
        panel.add(
            "box", x=np.full(len(sound), at), y=sound, marker={"color": BLUE}, boxpoints="all", pointpos=0
        )
    return figure


def network_section(network: Network, inputs: list[str]) -> Section:
    """Each member's training, with the true reason that it stopped, and what a search tried."""
    rows: list[list[str | float | None]] = [
        [str(m.architecture), m.architecture.size, m.effective_weights, m.log_evidence, m.epochs, m.stop]
        for m in network.training
    ]
    blocks: list[Block] = [
        Table(["Network", "Weights", "Effective weights", "Log evidence", "Epochs", "Stopped by"], rows),
        Text("These errors steered the training, so they flatter it. The scores under Models do not."),
        Figures([history_figure(network.training)]),
    ]
    if dropped := [name for at, name in enumerate(inputs) if at not in network.columns]:
        blocks.append(
            Text(f"The responses hardly depend on these inputs, which were dropped: {', '.join(dropped)}.")
        )
    if search := network.search:
        tried = list(zip(search.networks, search.epochs.tolist(), search.errors.tolist(), strict=True))
        blocks += [
            Heading("The search"),
            Text(
                f"{count(len(tried), 'network')} had {search.epochs.sum():,} epochs in all; {search.ended}."
            ),
            Figures([generation_figure(search)]),
            Table(["Best networks", "Epochs", "Validation error"], tried[:_MOST_LISTED]),
        ]
    return Section("Network training", blocks)
