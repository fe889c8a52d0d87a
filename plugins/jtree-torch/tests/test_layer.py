"""The CRF layer, against enumeration and finite differences."""

import copy
import pickle
from itertools import product
from math import inf, nan

import pytest
import torch
from torch.testing import assert_close

import jtree
from jtree_torch import CRF

SIZES = [2, 3, 1, 5, 2, 2]
SCOPES = [(0, 1), (3, 1), (3, 2, 4), (4, 0), (1,), ()]
ASSIGNMENTS = torch.tensor(list(product(*map(range, SIZES))))


def potentials(spread=1.0, forbidden=0.0, device="cpu"):
    """A batch of three, which shares every other factor."""
    generator, tables = torch.Generator().manual_seed(0), []
    for number, scope in enumerate(SCOPES):
        shape = [3] * (number % 2 == 0) + [SIZES[variable] for variable in scope]
        table = spread * torch.randn(shape, dtype=torch.float64, generator=generator)
        if len(scope) > 1:
            table[torch.rand(shape, generator=generator) < forbidden] = -inf
        tables.append(table.to(device).requires_grad_())
    return tables


def scores(tables):
    """(batch, assignments), by enumeration."""
    return sum(
        table[(..., *ASSIGNMENTS.T[list(scope)])]
        for table, scope in zip(tables, SCOPES, strict=True)
    )


@pytest.mark.parametrize("forbidden", [0, 0.25])
@pytest.mark.parametrize("spread", [1, 100, 2000])
def test_log_partition_and_its_gradient(spread, forbidden, device):
    tables, crf = potentials(spread, forbidden, device), CRF(SIZES, SCOPES)
    expected, actual = scores(tables).logsumexp(1), crf(tables)
    assert_close(actual, expected)
    with torch.no_grad():
        assert_close(crf(tables), expected)
    mix = actual.new_tensor([1, -2, 3])
    slopes = torch.autograd.grad(actual @ mix, tables)
    assert_close(slopes, torch.autograd.grad(expected @ mix, tables))
    assert not any(slope[table == -inf].any() for slope, table in zip(slopes, tables, strict=True))


@pytest.mark.parametrize("mask", [0, -1e30])
def test_large_factors_that_a_large_batch_shares(device, mask):
    """Too many entries to copy into each row. Row 0 is held to a label that has the mask."""
    generator, crf = torch.Generator().manual_seed(0), CRF([40] * 2, [(0,), (0, 1), (0,)])
    unary, pair = (torch.randn(n, 40, generator=generator).double().to(device) for n in (400, 40))
    unary[0, 1:] = unary[1:, 0] = -inf
    tables = [unary.requires_grad_(), pair.requires_grad_(), mask * torch.eye(40).to(pair)[0]]
    logs = (unary[:, :, None] + pair).flatten(1).log_softmax(1)
    best = logs.argmax(1)
    states = torch.stack([best // 40, best % 40], 1)
    assert_close(crf.decode(tables), states)
    assert_close(crf.beliefs(tables)[1].flatten(1), logs.exp())
    actual, expected, mix = (
        crf.log_likelihood(tables, states),
        logs[range(400), best],
        best.double(),
    )
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(each, tables[:2], mix) for each in (actual, expected)))


def test_finite_differences():
    crf = CRF(SIZES, SCOPES)
    assert torch.autograd.gradcheck(lambda *tables: crf(tables), potentials())


def test_log_likelihood_beliefs_and_decoding(device):
    tables, crf, chosen = potentials(device=device), CRF(SIZES, SCOPES), [5, 40, 117]
    logs = scores(tables).log_softmax(1)
    assert_close(crf.log_likelihood(tables, ASSIGNMENTS[chosen]), logs[range(3), chosen])
    expected = logs.exp() @ torch.eye(3).to(logs)[ASSIGNMENTS[:, 1]]
    assert_close(crf.beliefs(tables)[4], expected)
    assert_close(crf.decode(tables), ASSIGNMENTS.to(device)[logs.argmax(1)])


def test_an_impossible_row_spoils_no_other():
    unary = torch.tensor([[-inf, -inf], [0.0, 0.0]], requires_grad=True)
    shared = torch.zeros(2, 2, requires_grad=True)
    total = CRF([2, 2], [(0,), (0, 1)])([unary, shared])
    assert_close(total, torch.tensor([0.0, 4.0]).log())
    total.sum().backward()
    assert_close(unary.grad, torch.tensor([[0, 0], [0.5, 0.5]]))
    assert_close(shared.grad, torch.full((2, 2), 0.25))


def test_bad_input_is_named():
    crf, good = CRF([2, 3], [(0,), (0, 1)]), [torch.zeros(4, 2), torch.zeros(2, 3)]
    for cause, call in {
        "expected 2 potentials": lambda: crf(good[:1]),
        r"potential 1 .* shape \(3, 2\)": lambda: crf([good[0], good[1].T]),
        "one batch size": lambda: crf([good[0], torch.zeros(5, 2, 3)]),
        r"shape \(4, 2\)": lambda: crf.log_likelihood(good, torch.zeros(3, 2, dtype=int)),
        "integers from 0": lambda: crf.log_likelihood(good, torch.full((4, 2), -1)),
        "distinct numbers below 2": lambda: CRF([2, 2], [(0, 2)]),
        "40 variables": lambda: CRF([2] * 40, [(a, b) for a in range(40) for b in range(a)]),
    }.items():
        with pytest.raises(jtree.Error, match=cause):
            call()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_costs_only_the_rounding_of_the_inputs(device, dtype, autocast):
    """log Z is in the thousands, where half precision has no decimals left."""
    crf = CRF([3] * 200, [*((n,) for n in range(200)), *((n, n + 1) for n in range(199))])
    generator = torch.Generator().manual_seed(0)
    states = torch.randint(3, (2, 200), generator=generator)
    unary = (400 + 8 * torch.eye(3)[states]).to(device, dtype).requires_grad_()
    pair = torch.rand(3, 3, generator=generator).to(device, torch.bfloat16)
    exact = unary.detach().double().requires_grad_()
    expected = crf.log_likelihood([*exact.unbind(1), *[pair.double()] * 199], states)
    with torch.autocast(device, dtype, enabled=autocast):
        actual = crf.log_likelihood([*unary.unbind(1), *[pair] * 199], states)
        assert crf([*unary.unbind(1), *[pair] * 199]).isfinite().all()
    assert_close(actual, expected.float())
    (actual + expected).sum().backward()
    assert_close(unary.grad, exact.grad.to(dtype))


def test_fast_arithmetic_changes_nothing(device, flush_to_zero):
    tables = [table.detach().float() for table in potentials(150, device=device)]
    expected = scores([table.double() for table in tables]).log_softmax(1)[:, 7]
    torch.set_float32_matmul_precision("medium")
    try:
        actual = CRF(SIZES, SCOPES).log_likelihood(tables, ASSIGNMENTS[[7, 7, 7]])
    finally:
        torch.set_float32_matmul_precision("highest")
    assert_close(actual, expected.float())


@pytest.mark.parametrize("mask", [-1e4, -1e12, -1e30, torch.finfo(torch.float32).min, 1e30])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_huge_mask_on_a_forced_path_leaves_the_rest_exact(device, dtype, mask):
    """Row 0 must take the masked state, and row 1 must not."""
    crf, kind = CRF([2, 2], [(0,), (0,), (0, 1)]), {"dtype": dtype, "device": device}
    pair = torch.tensor([[0.5, 0.5], [0.1, 0.9]], **kind).log().requires_grad_()
    tables = [torch.tensor([[-inf, 0], [0, -inf]], **kind), torch.tensor([0, mask], **kind), pair]
    assert_close(crf.beliefs(tables)[2].sum(1), pair.detach().exp().flip(0))
    assert crf.decode(tables).tolist() == [[1, 1], [0, 0]]
    each = crf.log_likelihood(tables, torch.tensor([[1, 0], [0, 0]]))
    assert_close(each.exp(), torch.tensor([0.1, 0.5], **kind))
    assert_close(torch.autograd.grad(each[0], pair)[0], torch.tensor([[0, 0], [0.9, -0.9]], **kind))
    assert_close(crf(tables), torch.tensor([mask, 0], **kind))


def test_a_choice_between_huge_masks_is_refused():
    tables = [torch.tensor([0, -1e30]), torch.tensor([-1e30, 0]), torch.tensor([0.0, 1.0])]
    with pytest.raises(jtree.ModelError, match=r"row 0 .* about -1e\+30"):
        CRF([2], [(0,)] * 3).beliefs(tables)


@pytest.mark.parametrize("void", [nan, inf])
def test_nan_and_overflow_stay_in_their_row(device, void):
    crf, unary = CRF([2], [(0,)]), torch.tensor([[0, 0], [0, void]], device=device)
    assert_close(crf([unary]).cpu(), torch.tensor([2, nan]).log(), equal_nan=True)
    with pytest.raises(jtree.ModelError, match="row 1"):
        crf.decode([unary])


def test_a_used_layer_can_be_copied_and_trained_after_inference():
    crf, tables = CRF(SIZES[::-1], [(0, 1)]), [torch.zeros(2, 2, requires_grad=True)]
    with torch.inference_mode():
        crf.log_likelihood(tables, ASSIGNMENTS[:1])
    for twin in copy.deepcopy(crf), pickle.loads(pickle.dumps(crf)):
        twin.log_likelihood(tables, ASSIGNMENTS[:1]).backward()
    assert_close(tables[0].grad, torch.tensor([[1.5, -0.5], [-0.5, -0.5]]))
