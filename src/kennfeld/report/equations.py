"""The report on GMDH models: their equations."""

from collections.abc import Mapping

from kennfeld.models.equations import Equations
from kennfeld.report.page import Block, Bullets, Section, Tabs, Text, number


def equation_section(written: Mapping[str, Equations]) -> Section:
    """Each response's formulas, and the scatter of their coefficients."""

    def blocks(one: Equations) -> list[Block]:
        error = (
            f"With {one.effective_parameters} effective parameters, the coefficients' scatter "
            f"adds an error of about "
            f"{number(one.model_error, 2)} in the response's unit. More rows lower only this, not noise or "
            f"lack of fit."
        )
        return [Bullets(str(one).split("\n")), Text(error)]

    return Section("Equations", [Tabs([(name, blocks(one)) for name, one in written.items()])])
