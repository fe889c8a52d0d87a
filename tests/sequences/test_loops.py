"""Loops on every backend, against the enumeration of their unrolled graphs."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import jtree
from jtree.floats import log_of
from jtree.plugin import Backend, Feed, Kind, Resources, Sequences, Template
from jtree.program.looping import lower_loop
from jtree.runtime.runners.stepping import SteppedRunner
from jtree_plugins.native import NativeBackend, Overrides

KINDS = [Kind.TOTAL, Kind.MARGINALS, Kind.FACTOR_BELIEFS, Kind.BEST]


def random_templates(rng, most=3):
    """A first time slice and a repeated one, over up to three variables, some of them carried."""
    sizes = tuple(rng.integers(1, most + 1, rng.integers(1, 4)).tolist())
    own = range(len(sizes))
    carried = tuple(rng.permutation(own)[: rng.integers(len(sizes) + 1)].tolist())

    def scopes(count, among):
        return [tuple(rng.permutation(among)[: rng.integers(1, 4)].tolist()) for _ in range(count)]

    feeds = tuple(enumerate(scopes(2, own)))
    watches = tuple(enumerate([*((v,) for v in own), feeds[0][1][::-1]]))
    both = sizes + tuple(sizes[v] for v in carried)
    factors = tuple(enumerate(scopes(2, own) + scopes(3, range(len(both)))))
    return (
        Template(sizes, (), carried, factors[:2], feeds, watches),
        Template(both, tuple(range(len(sizes), len(both))), carried, factors[1:], feeds, watches),
    )


def random_numbers(rng, templates, lengths, spread):
    def logs(*shape):
        return np.where(rng.random(shape) < 0.08, -np.inf, spread * rng.normal(size=shape))

    shapes = {n: [t.sizes[v] for v in scope] for t in templates for n, scope in t.factors}
    factors = [jtree.Factor((), logs(*shapes[n]), True) for n in range(len(shapes))]
    feeds = [
        Feed(logs(5, templates[-1].size(scope)), rng.integers(5, size=sum(lengths)))
        for _, scope in templates[-1].feeds
    ]
    return factors, Sequences(np.append(0, np.cumsum(lengths)), feeds)


def enumerated(templates, factors, feeds, first, length):
    """Every assignment's log weight, and the entry that it takes in each watch and factor."""
    sizes, time_slices, carried = [], [], []
    for step in range(length):
        template = templates[min(step, len(templates) - 1)]
        names = dict(zip(template.previous, carried, strict=True))
        for variable, size in enumerate(template.sizes):
            if variable not in names:
                names[variable] = len(sizes)
                sizes.append(size)
        time_slices.append((template, names))
        carried = [names[variable] for variable in template.following]
    states = np.array(list(itertools.product(*map(range, sizes)))).T
    logs, watched, counted = np.zeros(states.shape[1]), {}, []
    for step, (template, names) in enumerate(time_slices, first):

        def entry(scope, template=template, names=names):
            shape = [template.sizes[v] for v in scope]
            return np.ravel_multi_index([states[names[v]] for v in scope], shape)

        for number, scope in template.factors:
            logs += factors[number].values.ravel()[entry(scope)]
            counted.append((number, entry(scope)))
        for number, scope in template.feeds:
            logs += feeds[number].log_weights[feeds[number].lines[step], entry(scope)]
        watched |= {(number, step): entry(scope) for number, scope in template.watches}
    return logs, watched, counted


def run(backend, templates, kind, factors, sequences, threads=1):
    semiring = jtree.semirings()["max-product" if kind is Kind.BEST else "sum-product"]
    given = lower_loop(templates, kind), semiring, factors, Resources(threads, 1e8)
    if backend == "native, stepped":
        return Backend.prepare_loop(jtree.backends()["native"], *given).run(sequences)
    return jtree.backends().get(backend, backend).prepare_loop(*given).run(sequences)


def check(result, kind, templates, factors, sequences):
    counts = [np.zeros(factor.values.size) for factor in factors]
    for row, (first, stop) in enumerate(itertools.pairwise(sequences.starts)):
        if first == stop:
            assert result.totals[row] == 0
            continue
        logs, watched, counted = enumerated(
            templates, factors, sequences.feeds, first, stop - first
        )
        total = logs.max() if kind is Kind.BEST else logsumexp(logs)
        assert result.totals[row] == pytest.approx(total, rel=1e-12, abs=1e-10)
        if total == -np.inf or kind is Kind.TOTAL:
            continue
        if kind is Kind.BEST:
            agrees = np.all([result.watches[n][t] == at for (n, t), at in watched.items()], axis=0)
            assert logs[agrees].max() == pytest.approx(total)
            continue
        posterior = np.exp(logs - total)
        for (number, step), at in watched.items():
            belief = result.watches[number][step]
            assert belief == pytest.approx(np.bincount(at, posterior, len(belief)), abs=1e-9)
        for number, at in counted:
            counts[number] += np.bincount(at, posterior, len(counts[number]))
    if kind is Kind.FACTOR_BELIEFS:
        assert np.concatenate(result.counts) == pytest.approx(np.concatenate(counts), abs=1e-9)


@pytest.mark.parametrize("backend", ["native", "native, stepped", "dense", "log"])
@pytest.mark.parametrize("seed", range(8))
def test_random_loops_agree_with_enumeration(backend, seed):
    rng = np.random.default_rng(seed)
    templates = random_templates(rng)
    factors, sequences = random_numbers(rng, templates, [2, 0, 3, 1, 3], 300 if seed % 3 else 1)
    for kind in KINDS if seed < 3 else KINDS[2:]:
        check(
            run(backend, templates, kind, factors, sequences), kind, templates, factors, sequences
        )


@pytest.mark.parametrize("seed", range(4))
def test_a_stepped_loop_computes_again_the_messages_that_it_cannot_keep(seed):
    rng = np.random.default_rng(seed)
    templates, native = random_templates(rng), jtree.backends()["native"]
    factors, sequences = random_numbers(rng, templates, [7, 0, 17, 1, 4, 16], 1)
    for kind in KINDS[1:]:
        semiring = jtree.semirings()["max-product" if kind is Kind.BEST else "sum-product"]

        def prepare(program, own, semiring=semiring):
            return native.prepare(program, semiring, own, Resources(1, 1e8))

        given = lower_loop(templates, kind), factors, prepare
        assert_same(*(SteppedRunner(*given, kept).run(sequences) for kept in (1, 10**6)))


def chain(states):
    own = ((0, (0,)),)
    return (
        Template((states,), (), (0,), (), own, own),
        Template((states, states), (1,), (0,), ((0, (1, 0)),), own, own),
    )


def assert_same(ours, theirs):
    assert ours.totals == pytest.approx(theirs.totals, rel=1e-12)
    for mine, other in zip(ours.watches + ours.counts, theirs.watches + theirs.counts, strict=True):
        np.testing.assert_allclose(mine, other, atol=1e-9)


@pytest.mark.parametrize(("states", "density"), [(15, 1), (150, 1), (70, 0.03)])
@pytest.mark.parametrize("spread", [1, 400])
def test_wide_and_mostly_zero_chains_agree_with_numpy(states, density, spread):
    rng = np.random.default_rng(states)
    templates = chain(states)
    _, sequences = random_numbers(rng, templates, [6, 4], spread)
    logs = np.where(rng.random((states, states)) < density, rng.normal(size=(states,) * 2), -np.inf)
    for kind in KINDS[2:]:
        given = templates, kind, [jtree.Factor((), logs, True)], sequences
        assert_same(run("native", *given), run("log", *given))


@pytest.mark.parametrize("kind", KINDS)
def test_spans_and_threads_change_nothing(kind):
    rng = np.random.default_rng(0)
    templates = chain(15)
    given = templates, kind, *random_numbers(rng, templates, [50, 0, 49, 1, 64, 0], 8)
    whole = run("native", *given)
    cut_up = NativeBackend(Overrides(span=7, sequence_block_ns=1))
    assert_same(run(cut_up, *given, threads=3), whole)


@pytest.mark.parametrize(
    ("starts", "logs", "lines"),
    [
        ([0, 2], np.zeros((2, 15)), [0, 2]),
        ([0, 2], np.zeros((2, 15)), [0, -1]),
        ([0, 3], np.zeros((2, 15)), [0, 1]),
        ([0, 9, 2], np.zeros((2, 15)), [0, 1]),
        ([0, 2], np.zeros((2, 14)), [0, 1]),
        ([0, 2], np.zeros((2, 15), np.float32), [0, 1]),
    ],
)
def test_machine_code_is_never_given_arrays_that_do_not_fit(starts, logs, lines):
    sequences = Sequences(np.array(starts), [Feed(logs, np.array(lines))])
    with pytest.raises(jtree.EvidenceError, match="needs"):
        run("native", chain(15), Kind.TOTAL, [jtree.Factor((), np.eye(15))], sequences)


@pytest.mark.parametrize("seed", range(3))
def test_random_loops_of_many_states_agree_with_numpy_out_of_range(seed):
    rng = np.random.default_rng(seed)
    templates = random_templates(rng, most=9)
    given = templates, KINDS[2], *random_numbers(rng, templates, [4, 1], 300)
    assert_same(run("native", *given), run("log", *given))


def test_ties_in_the_last_step_go_by_variable_and_not_by_the_order_of_the_message():
    own = ((0, (0, 1)),)
    templates = (Template((2, 2), (), (1, 0), (), own, own),)
    sequences = Sequences(np.arange(2), [Feed(np.array([[-1.0, 0, 0, -1]]), np.arange(1))])
    for backend in "native", "log":
        assert run(backend, templates, Kind.BEST, [], sequences).watches[0].tolist() == [1]


def banded(states, rng):
    """A left-to-right transition, with one state that leads to every other."""
    weights = np.eye(states) + np.eye(states, k=1)
    weights[states // 2, :] = states > 20
    return log_of(weights * rng.uniform(0.1, 1, weights.shape))


@pytest.mark.parametrize("states", [3, 6, 9, 21])
@pytest.mark.parametrize("form", ["banded", "dense", "faint"])
def test_tiny_beliefs_keep_their_digits_out_of_range(states, form):
    rng = np.random.default_rng(states)
    spread = 300 if form == "faint" else 1
    logs = banded(states, rng) if form == "banded" else spread * rng.normal(size=(states, states))
    feed = Feed(250 * rng.normal(size=(40, states)), np.arange(40))
    given = [jtree.Factor((), logs, True)], Sequences(np.array([0, 25, 40]), [feed])
    ours, theirs = (run(name, chain(states), KINDS[2], *given) for name in ("native", "log"))
    assert ours.totals == pytest.approx(theirs.totals, rel=1e-13)
    for mine, other in zip(ours.watches + ours.counts, theirs.watches + theirs.counts, strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("states", [13, 34])
def test_a_full_triangle_keeps_its_digits_out_of_range(states):
    rng = np.random.default_rng(states)
    logs = log_of(np.triu(rng.uniform(0.1, 1, (states, states))))
    feed = Feed(np.arange(states) + 150 * rng.normal(size=(30, states)), np.arange(30))
    given = [jtree.Factor((), logs, True)], Sequences(np.array([0, 30]), [feed])
    ours, theirs = (run(name, chain(states), KINDS[2], *given) for name in ("native", "log"))
    for mine, other in zip(ours.watches + ours.counts, theirs.watches + theirs.counts, strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize(("states", "band"), [(3, 3), (7, 7), (13, 13), (70, 70), (70, 3)])
def test_the_first_of_paths_that_differ_by_rounding_is_taken(states, band):
    rng = np.random.default_rng(states)
    allowed = np.triu(np.tril(np.ones((states, states)), band - 1), 1 - band * (band > 3))
    # Tenths add up to the same sums by different roundings.
    logs = np.where(allowed + np.eye(states), -0.1 * rng.integers(1, 4, allowed.shape), -np.inf)
    feed = Feed(-0.1 * rng.integers(1, 4, (120, states)), np.arange(120))
    given = [jtree.Factor((), logs, True)], Sequences(np.arange(0, 121, 12), [feed])
    ours, theirs = (run(name, chain(states), Kind.BEST, *given) for name in ("native", "log"))
    assert ours.watches[0].tolist() == theirs.watches[0].tolist()


@pytest.mark.parametrize("spread", [1, 400])
def test_steps_of_one_shape_share_their_code_in_a_large_time_slice(spread):
    rng, sensors = np.random.default_rng(0), range(2, 42)
    sizes = (3, 3, *(2 + sensor % 2 for sensor in sensors))
    feeds = tuple(enumerate((0, sensor) for sensor in sensors))
    templates = (
        Template(sizes, (), (0,), (), feeds, ((0, (0,)), (1, (5,)))),
        Template(sizes, (1,), (0,), ((0, (1, 0)),), feeds, ((0, (0,)), (1, (5,)))),
    )
    _, sequences = random_numbers(rng, templates, [3], spread)
    for feed in sequences.feeds:
        feed.log_weights[:, 0] = 0
    given = templates, KINDS[1], [jtree.Factor((), rng.normal(size=(3, 3)), True)], sequences
    assert_same(run("native", *given), run("log", *given))


def test_a_time_slice_may_only_reorder_its_message():
    own = ((0, (0, 1)),)
    templates = Template((2, 3), (), (0, 1), (), own, own), Template((2, 3), (0, 1), (1, 0))
    feed = Feed(np.log([np.arange(1.0, 7)]), np.zeros(3, np.int64))
    ending = Template((3, 2), (0, 1), (0, 1), ((0, (0, 1)),))
    factors = [jtree.Factor((), np.arange(6.0).reshape(3, 2))]
    sequences = Sequences(np.array([0, 3]), [feed])
    beliefs = run("native", (*templates, ending), KINDS[1], factors, sequences).watches[0][0]
    expected = np.arange(1, 7) * factors[0].values.T.ravel()
    assert beliefs == pytest.approx(expected / expected.sum())
