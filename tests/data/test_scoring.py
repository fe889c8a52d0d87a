import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jtree
from jtree.testing import Oracle, random_problem
from tests.data.files.models import garden
from tests.strategies import compile_with

CASES = {
    "rain": ["None", None, "TRUE", "NA"],
    "taps": [1.0, 2.0, None, 0.0],
    "lawn": ["dry", "wet", None, "wet"],
}
"""The last row is impossible."""


def random_table(model, generator, count):
    columns = {
        name: [states[i] if generator.random() < 0.35 else None for i in picks]
        for name, states in model.variables.items()
        for picks in [generator.integers(len(states), size=count)]
    }
    return pd.DataFrame(columns, index=generator.permutation(count) + 100)


@pytest.mark.parametrize("backend", ["native", "dense"])
@pytest.mark.parametrize("seed", range(21))
def test_rows_agree_with_enumeration(seed, backend):
    model, generator = random_problem(seed).model, np.random.default_rng(seed)
    compiled, table = jtree.compile(model, backend), random_table(model, generator, 11)
    some = generator.permutation(list(model.variables))[: 1 + seed % 3].tolist()
    posteriors, scores = compiled.predict_proba(table), compiled.score_samples(table)
    best, best_of_some = compiled.predict(table), compiled.predict(table, some)
    assert list(best_of_some.columns) == some
    total = Oracle(model).log_partition
    for label, row in table.iterrows():
        oracle = Oracle(model, row.dropna().to_dict())
        if oracle.log_partition == -np.inf:
            assert scores[label] == -np.inf
            for answers in (posteriors, best, best_of_some):
                assert answers.loc[label].isna().all()
            continue
        assert scores[label] == pytest.approx(oracle.log_partition - total, abs=1e-9)
        expected = np.concatenate([oracle.posterior([name]) for name in model.variables])
        np.testing.assert_allclose(posteriors.loc[label], expected, atol=1e-9)
        for chosen in (best.loc[label].to_dict(), best_of_some.loc[label].to_dict()):
            assert oracle.log_weight(chosen) == pytest.approx(oracle.reduce(list(chosen)).max())


def test_noisy_or_is_maximised_over_its_own_variables():
    model = jtree.BayesNet()
    causes = {f"c{number}": 0.3 + 0.07 * number for number in range(8)}
    for name in [*causes, "effect"]:
        model.add_variable(name, ["no", "yes"])
    for number, name in enumerate(causes):
        model.add_cpt(name, [0.52 + 0.01 * number, 0.48 - 0.01 * number])
    model.add_noisy_or("effect", parents=causes, leak=0.01)
    table = random_table(model, np.random.default_rng(0), 20)
    for label, chosen in jtree.compile(model).predict(table).iterrows():
        oracle = Oracle(model, table.loc[label].dropna().to_dict())
        assert oracle.log_weight(chosen.to_dict()) == pytest.approx(oracle.log_weights.max())


def test_blocks_and_repeated_rows_change_nothing():
    compiled = jtree.compile(garden())
    table = pd.DataFrame(CASES).sample(200, replace=True, random_state=0)
    queries = compiled.predict_proba, compiled.predict, compiled.score_samples
    whole = [pd.DataFrame(query(table)) for query in queries]
    compiled = compile_with(garden(), block_rows=7)
    queries = compiled.predict_proba, compiled.predict, compiled.score_samples
    for query, expected in zip(queries, whole, strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(query(table)), expected)
    assert compiled.score_samples(table[[]]).tolist() == pytest.approx([0] * 200)


def test_columns_are_found_by_label_without_a_warning(recwarn):
    posteriors = jtree.compile(garden()).predict_proba(pd.DataFrame(CASES), ["taps", "rain"])
    assert list(posteriors["rain"].columns) == ["None", "NA", "TRUE"]
    assert posteriors["taps", 1][0] == 1
    assert not recwarn


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_libraries_get_their_own_kind_back(library):
    module, compiled = pytest.importorskip(library), jtree.compile(garden())
    table = pa.table(CASES) if library == "pyarrow" else module.DataFrame(CASES)
    posteriors, best = compiled.predict_proba(table, "lawn"), compiled.predict(table)
    assert type(posteriors) is type(best) is type(table)
    expected = compiled.predict_proba(pd.DataFrame(CASES))["lawn", "wet"]
    assert pa.table(posteriors)["lawn=wet"].to_pylist() == [*expected[:3], None]
    assert pa.table(best).to_pylist()[0] == {"rain": "None", "taps": 1, "lawn": "dry"}
    assert pa.table(best).to_pylist()[3] == dict.fromkeys(CASES)
    scores = compiled.score_samples(pd.DataFrame(CASES))
    np.testing.assert_array_equal(compiled.score_samples(table).to_numpy(), scores)


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_no_rows(make):
    compiled, table = jtree.compile(garden()), make(CASES)[:0]
    assert compiled.predict_proba(table).shape == (0, 8)
    assert compiled.predict(table).shape == (0, 3)
    assert len(compiled.score_samples(table)) == 0


def test_an_executor_gives_the_same_answers(client):
    table = pd.DataFrame(CASES).sample(50, replace=True, random_state=0)
    here, there = (
        jtree.compile(garden(), "dense"),
        jtree.compile(garden(), "dense", executor=client),
    )
    pd.testing.assert_frame_equal(here.predict(table, executor=client), here.predict(table))
    pd.testing.assert_series_equal(there.score_samples(table), here.score_samples(table))
    from distributed import get_task_stream

    with get_task_stream(client) as tasks:
        pd.testing.assert_frame_equal(there.predict_proba(table), here.predict_proba(table))
    assert len(tasks.data) > 2


def test_dask_partitions_are_scored_lazily(client):
    dd = pytest.importorskip("dask.dataframe")
    compiled = jtree.compile(garden(), "dense")
    table = pd.concat([pd.DataFrame(CASES)] * 3, ignore_index=True)
    partitioned = dd.from_pandas(table, npartitions=4)
    for query in (compiled.predict_proba, compiled.predict, compiled.score_samples):
        lazy = query(partitioned)
        assert lazy.npartitions == 4
        answer = pd.DataFrame(lazy.compute(scheduler=client))
        pd.testing.assert_frame_equal(answer, pd.DataFrame(query(table)))
    broken = compiled.score_samples(dd.from_pandas(table.assign(lawn="mud"), npartitions=2))
    with pytest.raises(jtree.EvidenceError, match="mud"):
        broken.compute(scheduler="sync")


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_an_answer_that_only_repeats_a_column(method, recwarn):
    ask = getattr(jtree.compile(garden()), method)
    table = pd.DataFrame({"taps": [0, 1], "lawn": ["dry", "wet"]})
    ask(table), ask(table, "rain"), ask(table.assign(lawn=["dry", None]), "lawn")
    ask(table.rename(columns={"lawn": "true lawn"}), "lawn")
    assert not recwarn
    with pytest.warns(UserWarning, match="gives 'lawn', so the answer only repeats") as caught:
        ask(table, ["rain", "lawn"])
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="only repeats"):
        ask(table.assign(rain="None"))


@pytest.mark.parametrize("rows", [0, 4])
def test_record_batches(rows):
    compiled, batch = jtree.compile(garden()), pa.record_batch(CASES).slice(0, rows)
    for ask in compiled.predict, compiled.predict_proba:
        result, expected = ask(batch), ask(pa.table(batch))
        assert isinstance(result, pa.RecordBatch)
        assert pa.table(result) == expected
        assert ask(pa.RecordBatchReader.from_batches(batch.schema, [batch])) == expected
    assert compiled.score_samples(batch) == compiled.score_samples(pa.table(batch)).combine_chunks()
