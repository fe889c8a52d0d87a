"""The part of the fused engine that needs neither Triton nor a GPU."""

from math import inf

import numpy as np
import pytest
import torch

from jtree.plugin import Kind, program_for
from jtree_torch.fused.records import Header, Records
from jtree_torch.fused.scheduling import Schedule

SIDE = 8
EDGES = [
    (n - step, n)
    for n in range(SIDE**2)
    for step in (1, SIDE)
    if n >= step and (step > 1 or n % SIDE)
]


def schedule(kind, slack=inf):
    return Schedule(program_for([3] * SIDE**2, EDGES, kind), False, slack)


@pytest.mark.parametrize("slack", [0, 10_000, inf])
@pytest.mark.parametrize("kind", [Kind.MARGINALS, Kind.SAMPLE])
def test_every_table_is_whole_when_it_is_read(kind, slack):
    planned = schedule(kind, slack)
    owners = np.full(planned.row_entries, -1)

    def memory(table):
        assert planned.starts[table] + planned.entries[table] <= planned.row_entries
        return owners[planned.starts[table] :][: planned.entries[table]]

    for table in [*planned.program.inputs, planned.program.one]:
        memory(table)[:] = table
    for level in planned.levels:
        read = {t for step in level for t in step[1:3] if t >= planned.program.inputs.start}
        assert all((memory(table) == table).all() for table in read)
        for step in level:
            if not step.is_choice:
                memory(step.out)[:] = step.out
        assert all((memory(table) == table).all() for table in read)
    assert all((memory(table) == table).all() for table in planned.outputs + planned.sums)


def test_slack_buys_fewer_launches_with_memory():
    tight, loose = schedule(Kind.MARGINALS, 0), schedule(Kind.MARGINALS)
    assert len(loose.levels) < len(tight.levels) / 3
    assert tight.row_entries < 1.5 * tight.program.peak_entries


def test_a_finding_cuts_the_work_of_its_own_row():
    planned = schedule(Kind.TOTAL)
    step = max(planned.steps, key=lambda step: planned.entries[step.out])
    states = torch.full((2, SIDE**2), -1, dtype=torch.int32)
    states[1, list(planned.scopes[step.out][:2])] = 1
    records = Records(planned, torch.device("cpu"))
    rows = records.filled(states)[:, records.positions[step] :][:, : len(Header._fields)]
    free, observed = (Header(*row) for row in rows.tolist())
    assert free.entries == planned.entries[step.out] == 9 * observed.entries
    assert free.kept_axes < len(planned.scopes[step.out])
