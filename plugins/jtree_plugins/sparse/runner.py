"""Running a program on relations, one case at a time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from jtree import Factor
from jtree.floats import standard_arithmetic, tie_margin
from jtree.plugin import Cases, Op, Output, Program, Result, Semiring, Step, stored_logs
from jtree_plugins.costs import JoinSizes
from jtree_plugins.sparse.algebra import Algebra, LogAlgebra
from jtree_plugins.sparse.choosing import Alternatives
from jtree_plugins.sparse.joining import Joiner
from jtree_plugins.sparse.masks import answers_are_beliefs, find_masks
from jtree_plugins.sparse.products import Product, Products
from jtree_plugins.sparse.relation import Relation, narrow

DENSE_ANSWER_ENTRIES = 2**20
"""With sparse factors, a larger answer is sparse too, unless it is one table a variable."""


class SparseRunner:
    """A program with its constant tables, which may use `limit` bytes for one case."""

    @standard_arithmetic()
    def __init__(
        self,
        program: Program,
        semiring: Semiring,
        factors: Sequence[Factor],
        limit: float,
        joins: JoinSizes,
    ) -> None:
        self.program, self.limit, self.joins = program, limit, joins
        self.tie_margin = tie_margin(stored_logs(factor)[1] for factor in factors)
        self.algebra = LogAlgebra(semiring) if semiring.to_log else Algebra(semiring)
        self.masks, self.factors_mask = find_masks(program), answers_are_beliefs(program)
        self.last_use = list(program.last_use)
        for index, step in enumerate(program.steps):
            if not step.is_choice and (mask := self.masks.get(step.out)) is not None:
                self.last_use[mask] = max(self.last_use[mask], index)
        self.constants = list(map(self._constant, factors, program.scopes))

    def load(self, log_weights: np.ndarray, scope: tuple[int, ...]) -> Product:
        """The entries of a dense table that have any weight."""
        log_weights = np.reshape(log_weights, self.program.shape(scope))
        possible = log_weights > -np.inf
        return self._product(scope, np.argwhere(possible).T, log_weights[possible])

    def _constant(self, factor: Factor, scope: tuple[int, ...]) -> Product:
        if not factor.is_sparse:
            return self.load(factor.log_values(), scope)
        table = factor.values
        log_weights = factor._replace(values=table.data).log_values()
        possible = log_weights > -np.inf
        coordinates = table.coords[np.greater(table.shape, 1)][:, possible]
        return self._product(scope, coordinates, log_weights[possible])

    def _product(
        self, scope: tuple[int, ...], coordinates: np.ndarray, log_weights: np.ndarray
    ) -> Product:
        """A table that is one everywhere is the empty product."""
        shape = self.program.shape(scope)
        columns = dict(zip(scope, map(narrow, coordinates, shape), strict=True))
        relation = self.algebra.load(columns, log_weights)
        ones = np.count_nonzero(relation.values == self.algebra.encode(np.zeros(1)))
        return [] if ones == prod(shape) and not relation.log_scale else [relation]

    @standard_arithmetic()
    def run(self, cases: Cases) -> Result:
        program, rows = self.program, len(cases.states)
        wanted = range(len(program.outputs)) if cases.wanted is None else cases.wanted
        answers = _Answers(program, [program.outputs[index] for index in wanted], rows)
        states: Any = None
        gaps: Any = None
        if cases.draws is not None:
            states = np.repeat(cases.states.clip(0)[:, None], len(cases.draws), axis=1)
            gaps = np.full((rows, *cases.draws.shape), np.inf)
        totals = [self.algebra.encode(np.empty(0))]
        for row in range(rows):
            case = _Case(self, cases, row)
            total = case.propagate()
            totals.append(self.algebra.total(total))
            # A total of zero leaves nothing to normalise or to choose, yet it has derivatives.
            if len(total) or not program.normalise:
                for index, output in enumerate(answers.outputs):
                    answers.write(row, index, *case.entries(output))
            if len(total) and cases.draws is not None:
                for index, step in enumerate(step for step in program.steps if step.is_choice):
                    gaps[row, :, index] = case.choose(step, cases.draws[:, index], states[row])
        return Result(np.concatenate(totals), answers.values(), states, gaps)


class _Case:
    """The tables of one row, from which its observed variables are cut."""

    def __init__(self, runner: SparseRunner, cases: Cases, row: int) -> None:
        self.runner = runner
        self.program = program = runner.program
        self.states = cases.states[row].tolist()
        sources = [*runner.constants, *self._inputs(cases, row), []]
        self.tables: dict[int, Product] = {
            number: [relation.observe(self.states) for relation in product]
            for number, product in enumerate(sources)
        }
        masking = range(len(runner.constants) if runner.factors_mask else 0)
        constraints = [relation for number in masking for relation in self.tables[number]]
        joiner = Joiner(runner.algebra, runner.limit, runner.joins.block)
        self.products = Products(program.sizes, joiner, constraints, runner.joins.filtered)

    def _inputs(self, cases: Cases, row: int) -> list[Product]:
        program = self.program
        if cases.log_weights is None:
            return [[] for _ in program.inputs]
        scopes = [program.scopes[number] for number in program.inputs]
        ends = list(accumulate(prod(program.shape(scope)) for scope in scopes))
        return list(map(self.runner.load, np.split(cases.log_weights[row], ends), scopes))

    def _free(self, scope: Sequence[int]) -> list[int]:
        return [variable for variable in scope if self.states[variable] < 0]

    def propagate(self) -> Relation:
        """Run the steps that write tables, and return the total."""
        program, tables, products = self.program, self.tables, self.products
        for index, step in enumerate(program.steps):
            if step.is_choice:
                continue
            product = products.multiply(tables[step.left], tables[step.right])
            mask = self.runner.masks.get(step.out, program.one)
            reduced = self._free(program.reduced(step))
            tables[step.out] = products.eliminate(product, reduced, step.op is Op.MAX, tables[mask])
            for operand in {step.left, step.right, mask}:
                if self.runner.last_use[operand] == index:
                    del tables[operand]
        return products.whole(tables[program.total], ())

    def entries(self, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """The flat places of an output's non-zero entries, and their values."""
        table = self.products.whole(self.tables[output.table], self._free(output.scope))
        places = np.zeros(len(table), np.int64)
        for variable in output.scope:
            places *= self.program.sizes[variable]
            places += table.columns.get(variable, self.states[variable])
        if not self.program.normalise:
            return places, table.values + table.log_scale
        weights = np.exp(table.values - table.values.max(initial=-np.inf))
        return places, weights / weights.sum()

    def choose(self, step: Step, numbers: np.ndarray, states: np.ndarray) -> Any:
        """Write the step's variables into `states` (draws, variables); return the gaps."""
        chosen = self._free(self.program.reduced(step))
        if not (chosen and len(states)):
            return np.inf
        product = self.tables[step.left] + self.tables[step.right]
        given = self._free(self.program.scopes[step.out])
        options = Alternatives(self.products, product, given, chosen, states)
        entries, gaps = (
            (options.draw(numbers), np.inf)
            if step.op is Op.DRAW
            else options.ranked(numbers, self.runner.tie_margin)
        )
        for variable in chosen:
            states[:, variable] = options.table.columns[variable][entries]
        return gaps


class _Answers:
    """The outputs of all rows, end to end."""

    def __init__(self, program: Program, outputs: list[Output], rows: int) -> None:
        self.outputs = outputs
        self._starts = [0, *accumulate(prod(program.shape(output.scope)) for output in outputs)]
        self._shape = (rows, self._starts[-1])
        self._fill = 0.0 if program.normalise else -np.inf
        sparse = (
            program.sparse
            and self._starts[-1] > DENSE_ANSWER_ENTRIES
            and any(len(output.scope) > 1 for output in outputs)
        )
        self._dense = None if sparse else np.full(self._shape, self._fill)
        self._coordinates, self._data = [np.empty((2, 0), np.int64)], [np.empty(0)]

    def write(self, row: int, index: int, places: np.ndarray, values: np.ndarray) -> None:
        places = places + self._starts[index]
        if self._dense is not None:
            self._dense[row, places] = values
        else:
            order = places.argsort()
            self._coordinates.append(np.stack([np.full_like(places, row), places[order]]))
            self._data.append(values[order])

    def values(self) -> Any:
        if self._dense is not None:
            return self._dense
        from sparse import COO

        coordinates, data = np.hstack(self._coordinates), np.concatenate(self._data)
        return COO(
            coordinates, data, self._shape, has_duplicates=False, sorted=True, fill_value=self._fill
        )
