"""The chain layer, against enumeration and against pytorch-crf."""

from itertools import product
from math import inf, nan

import pytest
import torch
from torch.testing import assert_close

import jtree
from jtree_torch import ChainCRF

MASK = torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 0, 1], [1, 0, 0, 0]]).bool()


def problem(labels=3, spread=1.0, device="cpu"):
    torch.manual_seed(0)
    layer = ChainCRF(labels).double()
    for parameter in layer.parameters():
        parameter.data *= 10 * spread
    emissions = spread * torch.randn(*MASK.shape, labels, dtype=torch.float64)
    tags = torch.randint(labels, MASK.shape).masked_fill(~MASK, -100)
    emissions = emissions.masked_fill(~MASK[..., None], nan).to(device).requires_grad_()
    return layer.to(device), emissions, tags.to(device)


def enumerated(layer, steps):
    """Every path of one sequence, and its log probability."""
    paths = torch.tensor([*product(range(layer.labels), repeat=len(steps))], device=steps.device)
    scores = steps[range(len(steps)), paths].sum(1)
    scores = scores + layer.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    scores = scores + layer.start_transitions[paths[:, 0]] + layer.end_transitions[paths[:, -1]]
    return paths, scores.log_softmax(0)


def check(layer, emissions, tags, plain=None):
    """Every call against enumeration, on `plain` if those emissions give the same distribution."""
    mask, plain = MASK.to(tags.device), emissions if plain is None else plain
    each, best, marginals = [], [], torch.zeros_like(emissions)
    for row, kept in enumerate(mask):
        if not kept.any():
            each.append(emissions.new_zeros(()))
            best.append([])
            continue
        paths, logs = enumerated(layer, plain[row, kept])
        each.append(logs[(paths == tags[row, kept]).all(1)][0])
        best.append(paths[logs.argmax()].tolist())
        chosen = torch.eye(layer.labels).to(logs)[paths]
        marginals[row, kept] = (chosen * logs.detach().exp()[:, None, None]).sum(0)
    expected, actual = torch.stack(each), layer.log_likelihood(emissions, tags, mask)
    assert_close(actual, expected)
    assert layer.decode(emissions, mask) == best
    assert_close(layer.marginals(emissions, mask), marginals)
    with torch.no_grad():
        assert_close(layer.log_likelihood(emissions, tags, mask), expected)
    for slopes in [2, 2, 2, 2, 2], [1, -2, 3, 1, 0]:
        ours, theirs = (
            torch.autograd.grad(
                f, [x, *layer.parameters()], f.new_tensor(slopes), retain_graph=True
            )
            for f, x in ((actual, emissions), (expected, plain))
        )
        assert_close(ours, theirs)


@pytest.mark.parametrize(("labels", "spread"), [(1, 1), (3, 1), (3, 2000)])
def test_against_enumeration(device, labels, spread):
    check(*problem(labels, spread, device))


@pytest.mark.parametrize("mask", [-inf, -1e4, -1e30])
def test_forbidden_transitions(device, mask):
    layer, emissions, tags = problem(device=device)
    layer.transitions.data[:, 2] = layer.start_transitions.data[2] = mask
    check(layer, emissions, tags.clamp(max=1))


def test_a_huge_mask_on_a_forced_path_leaves_the_rest_exact(device):
    """One step can take only its masked label, and another has all its labels masked."""
    layer, emissions, tags = problem(device=device)
    layer.start_transitions.data[1:] = -inf
    tags = tags.masked_fill((MASK.cumsum(1) == 1).to(device), 0)
    plain = emissions.detach().clone()
    plain[0, 0, 0] = plain[1, 1] = 0
    emissions.data[0, 0, 0] = emissions.data[1, 1] = -1e30
    check(layer, emissions, tags, plain.requires_grad_())


def test_an_impossible_or_void_sequence_spoils_no_other(device):
    layer, emissions, tags = problem(device=device)
    expected = layer.log_likelihood(emissions, tags, MASK).detach()
    emissions.data[1, 1], emissions.data[3, 1, 0] = -inf, inf
    expected[1], expected[3] = -inf, nan
    assert_close(layer.log_likelihood(emissions, tags, MASK), expected, equal_nan=True)
    with pytest.raises(jtree.ImpossibleEvidenceError, match="sequence 1"):
        layer.decode(emissions, MASK)


@pytest.mark.parametrize("shape", [(0, 4), (2, 0)])
def test_a_batch_with_no_steps(shape):
    layer, emissions = ChainCRF(3), torch.zeros(*shape, 3, requires_grad=True)
    total = layer(emissions, torch.zeros(shape, dtype=torch.int64))
    total.backward()
    assert (total.item(), layer.decode(emissions)) == (0, [[]] * shape[0])
    assert layer.marginals(emissions).shape == emissions.shape


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_costs_only_the_rounding_of_the_emissions(device, dtype):
    torch.manual_seed(0)
    layer, scorer = ChainCRF(3).to(device), torch.nn.Linear(4, 3).to(device)
    with torch.autocast(device, dtype):
        emissions = scorer(500 * torch.randn(2, 300, 4, device=device))
        tags = emissions.argmax(2)
        actual = layer.log_likelihood(emissions, tags)
    actual.sum().backward()
    assert scorer.weight.grad.isfinite().all()
    assert_close(actual, layer.double().log_likelihood(emissions.double(), tags).float())


@pytest.mark.parametrize("batch_first", [False, True])
def test_it_stands_in_for_pytorch_crf(device, batch_first):
    torch.manual_seed(0)
    theirs = pytest.importorskip("torchcrf").CRF(7, batch_first).to(device)
    ours = ChainCRF(7, batch_first).to(device)
    ours.load_state_dict(theirs.state_dict())
    given = (
        torch.randn(5, 30, 7),
        torch.randint(7, (5, 30)),
        torch.arange(30) < torch.tensor([[30], [1], [9], [2], [17]]),
    )
    emissions, tags, mask = (x.to(device).transpose(0, 1 - batch_first) for x in given)
    assert ours.decode(emissions, mask) == theirs.decode(emissions, mask)
    assert ours.marginals(emissions, mask).shape == emissions.shape
    for reduction in "none", "sum", "mean", "token_mean":
        assert_close(
            ours(emissions, tags, mask, reduction), theirs(emissions, tags, mask, reduction)
        )
    gradients = (torch.autograd.grad(f(emissions, tags), [*f.parameters()]) for f in (ours, theirs))
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_compiled_network_can_hold_it():
    layer, emissions, tags = problem()

    def loss(emissions):
        return layer(2 * emissions, tags, MASK)

    assert_close(torch.compile(loss, backend="eager")(emissions), loss(emissions))


def test_bad_input_is_named():
    layer, emissions, tags = problem()
    for cause, call in {
        "positive whole number": lambda: ChainCRF(0),
        r"\(batch, length, 3\), not .* \(4, 3\)": lambda: layer.decode(emissions[0]),
        r"mask must have the shape \(5, 4\)": lambda: layer.decode(emissions, MASK.T),
        r"tags must have the shape \(5, 4\)": lambda: layer(emissions, tags[0], MASK),
        "tags must be integers": lambda: layer(emissions, tags.float(), MASK),
        "step 2 of sequence 1 has the tag -100": lambda: layer(emissions, tags),
        "reduction must be": lambda: layer(emissions, tags, MASK, "max"),
    }.items():
        with pytest.raises(jtree.Error, match=cause):
            call()
