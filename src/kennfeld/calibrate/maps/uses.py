"""The functions of a calibration, and what each table does in them. `maps` is a function of one lookup.

A function does not always determine its tables: a constant can move from a base map into a correction. So
each table gets a `Role` from its place in the formula, and with it a neutral value to stay near.

A parameter that is optimised is a table without axes, so its name in a formula becomes a lookup of it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from kennfeld.calibrate.problem.settings import Calibrate, OptimisedTable
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import Expression, Tree
from kennfeld.core.maps import as_label
from kennfeld.ecu.functions import EcuFunction, Lookup, lookups_in

_SUMS = ("Add", "Sub", "USub", "UAdd")


class Role(Enum):
    """What a table does in `min(MAIN(a, b) * GAIN(c) + TERM(a, INNER(b)) * FACTOR(d), CEILING(e))`."""

    MAIN = auto()
    TERM = auto()
    FACTOR = auto()
    GAIN = auto()
    CEILING = auto()
    FLOOR = auto()
    INNER = auto()


@dataclass(frozen=True)
class Use:
    """One lookup in the function of the input with the number `control`.

    Attributes:
        is_summand: Only sums, `min` and `max` lie between it and the input, so it must have that unit.
        leads_product: It is the table with the most axes in a product that is such a summand.
        outer: For an `INNER` table, the table and the axis that it is the position on.
    """

    lookup: Lookup
    control: int
    role: Role
    is_summand: bool = False
    leads_product: bool = False
    outer: tuple[str, int] | None = None


@dataclass(frozen=True)
class Branch:
    """The formula of one control: in the mode with this value, or always."""

    control: int
    tree: Tree
    mode: float | None = None


@dataclass(frozen=True, eq=False)
class Functions:
    """How the ECU computes the inputs of `maps`, and then those of `functions`.

    Attributes:
        places: The key of each in the settings, for messages.
        trees: Their formulas as they were written, with the model's spelling of each name.
        branches: The same, taken apart by mode.
        written_out: The `trees`, with each input that a function sets replaced by that function.
        optimised: By label, the key and the settings of each table that is optimised.
    """

    places: tuple[str, ...]
    trees: tuple[Tree, ...]
    branches: tuple[Branch, ...]
    written_out: tuple[Tree, ...]
    optimised: dict[str, tuple[str, OptimisedTable]]

    @classmethod
    def of(
        cls, settings: Calibrate, *, axes: Sequence[str], controls: Sequence[str], others: Sequence[str]
    ) -> "Functions":
        """`axes`, `controls` and the `others` that a formula may name are spelt as the model spells them."""
        places = []
        trees: list[Tree] = []
        branches: list[Branch] = []
        known = [*axes, *controls, *others, *settings.parameters]
        optimised: dict[str, tuple[str, OptimisedTable]] = {}

        def parsed(text: str) -> Tree:
            lookups = {label: Expression(label, ((label,),)) for label in settings.parameters}
            return Expression(text, _parsed(text, known)).substitute(lookups).tree

        def add_table(label: str, place: str, table: OptimisedTable) -> None:
            if label in optimised:
                raise InputError(f'two maps have the label "{label}"', remedy="give each its own")
            optimised[label] = (place, table)

        for (name, table), control in zip(settings.maps.items(), controls, strict=False):
            label = table.label or as_label(control)
            places.append(f"maps.{name}")
            with located(places[-1]):
                own_axes = [axes[axis_number(axis, axes)] for axis in table.axes or axes[:2]]
            trees.append(((label,), *own_axes))
            branches.append(Branch(control=len(trees) - 1, tree=trees[-1]))
            add_table(label, places[-1], table)
        for name, text in settings.functions.items():
            places.append(f"functions.{name}")
            with located(places[-1]):
                if isinstance(text, str):
                    trees.append(parsed(text))
                    branches.append(Branch(control=len(trees) - 1, tree=trees[-1]))
                    continue
                variable, modes = _modes_of(settings, text)
                by_mode = {modes[mode]: parsed(formula) for mode, formula in text.items()}
                trees.append(_switched(axes[axis_number(variable, axes)], by_mode))
                branches += [Branch(len(trees) - 1, tree=tree, mode=mode) for mode, tree in by_mode.items()]

        every_lookup = [lookup for tree in trees for lookup in lookups_in(tree)]
        used = [lookup.label for lookup in every_lookup if lookup.operands]
        for label, own in settings.tables.items():
            if label not in used:
                raise InputError(
                    "no function looks it up", place=f"tables.{label}", remedy=suggestion(label, used)
                )
            add_table(label, f"tables.{label}", own)
        for label, parameter in settings.parameters.items():
            place = f"parameters.{label}"
            if label in used:
                raise InputError("it is looked up as a table", place=place, remedy="move it to tables")
            if Lookup(label=label, operands=()) not in every_lookup:
                raise InputError("no function names it", place=place, remedy="use it in one, or remove it")
            add_table(label, place, parameter.as_table())
        return cls(
            places=tuple(places),
            trees=tuple(trees),
            branches=tuple(branches),
            written_out=_written_out(dict(zip(controls, trees, strict=True))),
            optimised=optimised,
        )

    @property
    def uses(self) -> list[Use]:
        """Every lookup, function by function."""
        found: list[Use] = []
        for branch in self.branches:
            tree = branch.tree
            ranks = {each: (len(each.operands), _is_summand(each, tree)) for each in _outermost(tree)}
            if ranks:
                main = max(ranks, key=ranks.__getitem__)
                found += _Walk(branch.control, main).uses(tree, Role.TERM, is_summand=True)
        return found

    def divides_by(self, label: str) -> bool:
        """Is this parameter a divisor, alone or as a factor of one?"""
        parameter = ((label,),)

        def is_divisor_in(tree: Tree) -> bool:
            if not isinstance(tree, tuple):
                return False
            if tree[0] == "Div" and parameter in _factors(tree[2]):
                return True
            return any(map(is_divisor_in, tree[1:]))

        return any(map(is_divisor_in, self.trees))

    def modes_of(self, label: str) -> list[float] | None:
        """The modes in which a table is looked up; None if it always is."""
        modes = [b.mode for b in self.branches if any(each.label == label for each in lookups_in(b.tree))]
        if None in modes:
            return None
        return [mode for mode in modes if mode is not None]


def _modes_of(settings: Calibrate, formulas: Mapping[str, str]) -> tuple[str, dict[str, float]]:
    """The variable and its modes, if these formulas are one for each."""
    if not settings.modes:
        raise InputError(
            "it has a formula for each mode, but there are no modes",
            remedy='name them, as in modes = { mode = ["eco", "sport"] }',
        )
    [(variable, modes)] = settings.modes.items()
    for mode in formulas:
        if mode not in modes:
            raise InputError(f'"{mode}" is not a mode', value=mode, remedy=suggestion(mode, modes))
    for mode in modes:
        if mode not in formulas:
            raise InputError(f'it has no formula for the mode "{mode}"', remedy="add one")
    return variable, modes


def _switched(variable: str, by_mode: Mapping[float, Tree]) -> Tree:
    """The sum of the formulas, each times a factor that is 1 in its own mode and 0 in the others."""
    gap = min(upper - lower for lower, upper in pairwise(sorted(by_mode)))
    terms = []
    for mode, tree in by_mode.items():
        distance = ("Div", ("abs", ("Sub", variable, mode)), gap)
        terms.append(("Mult", ("max", 0.0, ("Sub", 1.0, distance)), tree))
    total: Tree = terms[0]
    for term in terms[1:]:
        total = ("Add", total, term)
    return total


def axis_number(name: str, axes: Sequence[str]) -> int:
    """The position of an axis, whatever its case."""
    folded = [axis.casefold() for axis in axes]
    if name.casefold() not in folded:
        raise InputError(f'"{name}" is not an axis', value=name, remedy=suggestion(name, axes))
    return folded.index(name.casefold())


def _parsed(text: str, known: Sequence[str]) -> Tree:
    function = EcuFunction.parse(text)
    for label in function.labels:
        if label in function.names:
            raise InputError(f'"{label}" is both a table and a value', value=label, remedy="rename one")
    expression = function.expression
    by_folded = {name.casefold(): name for name in known}
    spellings = {}
    for name in expression.names:
        spelling = name if name in known else by_folded.get(name.casefold())
        if spelling is None:
            raise InputError(
                f'"{name}" is not an axis, an input or a parameter',
                value=name,
                remedy=suggestion(name, known),
            )
        spellings[name] = Expression(name, spelling)
    return expression.substitute(spellings).tree


def _written_out(trees: Mapping[str, Tree]) -> tuple[Tree, ...]:
    formulas = {name: Expression(name, tree) for name, tree in trees.items()}
    needs = {name: set(formula.names) & set(formulas) for name, formula in formulas.items()}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise InputError(
            f"they form a loop: {' needs '.join(reversed(error.args[1]))}",
            place="functions",
            remedy="compute one from the axes alone",
        ) from None
    for name in order:
        formulas[name] = formulas[name].substitute(formulas)
    return tuple(formula.tree for formula in formulas.values())


def as_lookup(tree: Tree) -> Lookup | None:
    """The lookup that this whole formula is, if it is one."""
    if isinstance(tree, tuple) and isinstance(tree[0], tuple):
        return Lookup(label=tree[0][0], operands=tree[1:])
    return None


def with_parameters_named(tree: Tree) -> Tree:
    """The formula as it was written: each lookup without operands is a parameter's name again."""
    if not isinstance(tree, tuple):
        return tree
    lookup = as_lookup(tree)
    if lookup and not lookup.operands:
        return lookup.label
    return (tree[0], *map(with_parameters_named, tree[1:]))


def _outermost(tree: Tree) -> list[Lookup]:
    """The lookups that are not nested in another."""
    lookup = as_lookup(tree)
    if lookup:
        return [lookup]
    if not isinstance(tree, tuple):
        return []
    return [found for operand in tree[1:] for found in _outermost(operand)]


def _is_summand(lookup: Lookup, tree: Tree) -> bool:
    if isinstance(tree, tuple) and tree[0] in (*_SUMS, "min", "max"):
        return any(_is_summand(lookup, operand) for operand in tree[1:])
    return as_lookup(tree) == lookup


def _factors(tree: Tree) -> list[Tree]:
    if isinstance(tree, tuple) and tree[0] in ("Mult", "Div"):
        return [factor for operand in tree[1:] for factor in _factors(operand)]
    return [tree]


@dataclass(frozen=True)
class _Walk:
    """Hands the roles down one function's tree."""

    control: int
    main: Lookup

    def uses(
        self,
        tree: Tree,
        role: Role,
        *,
        is_summand: bool = False,
        leads_product: bool = False,
        outer: tuple[str, int] | None = None,
    ) -> Iterator[Use]:
        if not isinstance(tree, tuple):
            return
        operation, *operands = tree
        lookup = as_lookup(tree)
        if lookup:
            yield Use(
                lookup=lookup,
                control=self.control,
                role=Role.MAIN if lookup == self.main else role,
                is_summand=is_summand,
                leads_product=leads_product,
                outer=outer,
            )
            for axis, operand in enumerate(operands):
                if as_lookup(operand):
                    yield from self.uses(operand, Role.INNER, outer=(lookup.label, axis))
                else:
                    yield from self.uses(operand, Role.TERM)
        elif operation in ("Mult", "Div"):
            yield from self._product(_factors(tree), role, is_in_unit=is_summand or leads_product)
        elif operation in (*_SUMS, "min", "max"):
            passed_on = Role.FACTOR if role is Role.FACTOR else Role.TERM
            if is_summand:
                passed_on = {"min": Role.CEILING, "max": Role.FLOOR}.get(operation, passed_on)
            for operand in operands:
                yield from self.uses(operand, passed_on, is_summand=is_summand, leads_product=leads_product)
        else:
            for operand in operands:
                yield from self.uses(operand, Role.TERM)

    def _product(self, factors: list[Tree], role: Role, *, is_in_unit: bool) -> Iterator[Use]:
        def rank(factor: Tree) -> tuple[bool, int]:
            lookups = _outermost(factor)
            return self.main in lookups, max((len(lookup.operands) for lookup in lookups), default=0)

        lead = max(factors, key=rank)
        holds_main = rank(lead)[0]
        has_only_tables = all(_outermost(with_parameters_named(factor)) for factor in factors)
        for factor in factors:
            if factor is lead:
                passed_on = Role.FACTOR if role is Role.FACTOR else Role.TERM
                yield from self.uses(factor, passed_on, leads_product=is_in_unit and has_only_tables)
            else:
                yield from self.uses(factor, Role.GAIN if holds_main else Role.FACTOR)
