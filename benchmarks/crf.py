"""CRF training and tagging beside python-crfsuite, on English parts of speech and on handwriting.

Both get the same feature dicts, the same penalties and 100 iterations of L-BFGS, and the times
include the handling of the features. CRFsuite has no second order. `sentence` is the mean time to
tag one test sentence in a call of its own, and `marginals` that for a dict of them for each token.
"""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import pycrfsuite

import jtree
from benchmarks import common

L2, ITERATIONS = 0.1, 100

Data = tuple[list[list[dict[str, Any]]], list[list[str]]]


def word_features(words: list[str]) -> list[dict[str, Any]]:
    lower = ["<s>", *(word.lower() for word in words), "</s>"]
    return [
        {
            "bias": 1.0,
            "word": lower[at],
            "before": lower[at - 1],
            "after": lower[at + 1],
            "suffix2": lower[at][-2:],
            "suffix3": lower[at][-3:],
            "title": word.istitle(),
            "digits": word.isdigit(),
        }
        for at, word in enumerate(words, 1)
    ]


def lines(*parts: str) -> list[list[str]]:
    with gzip.open(common.data("crf", *parts), "rt", encoding="utf-8") as file:
        return [line.rstrip("\n").split("\t") for line in file]


def ewt() -> list[Data]:
    """The treebank's training and test sets."""
    sets = []
    for name in "train", "test":
        blocks = groupby(lines("ewt", f"en_ewt-ud-{name}.conllu.gz"), lambda row: row != [""])
        sentences = [[row for row in rows if row[0].isdigit()] for filled, rows in blocks if filled]
        inputs = [word_features([row[1] for row in rows]) for rows in sentences]
        sets.append((inputs, [[row[3] for row in rows] for rows in sentences]))
    return sets


def ocr() -> list[Data]:
    """Nine folds of the words to train on, and one to test on. A feature is an inked pixel."""
    sets: list[Data] = [([], []), ([], [])]
    names = [f"pixel{at}" for at in range(128)]
    for (_, fold), word in groupby(lines("ocr", "letters.tsv.gz")[1:], lambda row: row[:2]):
        rows, (inputs, labels) = list(word), sets[fold == "0"]
        inked = ([n for n, ink in zip(names, row[4], strict=True) if ink == "1"] for row in rows)
        inputs.append([dict.fromkeys(["bias", *pixels], 1.0) for pixels in inked])
        labels.append([row[3] for row in rows])
    return sets


def accuracy(predicted: list[list[Any]], wanted: list[list[str]]) -> str:
    pairs = [
        pair for both in zip(predicted, wanted, strict=True) for pair in zip(*both, strict=True)
    ]
    return f"{sum(a == b for a, b in pairs) / len(pairs):.2%}"


def each_sentence(tag: Callable[[Any], object], test: Data) -> float:
    def tag_all() -> None:
        for x in test[0]:
            tag(x)

    return common.median_seconds(tag_all) / len(test[0])


def crfsuite(l1: float, train: Data, test: Data) -> dict[str, Any]:
    settings = {"c1": l1, "c2": L2, "max_iterations": ITERATIONS}
    trainer, tagger = pycrfsuite.Trainer("lbfgs", settings, verbose=False), pycrfsuite.Tagger()
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "model"))

        def fit() -> None:
            for inputs, labels in zip(*train, strict=True):
                trainer.append(inputs, labels)
            trainer.train(path)

        seconds = common.seconds(fit)
        tagger.open(path)
    labels = tagger.labels()

    def marginals(x: Any) -> list[dict[str, float]]:
        """As sklearn-crfsuite finds them."""
        tagger.set(x)
        return [{label: tagger.marginal(label, at) for label in labels} for at in range(len(x))]

    return {
        "objective": f"{trainer.logparser.last_iteration['loss']:,.1f}",
        "weights": f"{len(tagger.info().state_features):,}",
        "accuracy": accuracy([tagger.tag(x) for x in test[0]], test[1]),
        "fit_seconds": seconds,
        "predict_seconds": common.median_seconds(lambda: [tagger.tag(x) for x in test[0]]),
        "sentence_seconds": each_sentence(tagger.tag, test),
        "marginals_seconds": each_sentence(marginals, test),
    }


def ours(l1: float, order: int, threads: int | None, train: Data, test: Data) -> dict[str, Any]:
    crf = jtree.CRF(order, l1=l1, l2=L2, max_iter=ITERATIONS, tol=0, threads=threads)
    jtree.CRF(order, max_iter=1).fit(train[0][:9], train[1][:9])  # Loads SciPy and the kernels.
    seconds = common.seconds(lambda: crf.fit(*train))
    return {
        "objective": f"{crf.history[-1]:,.1f}",
        "weights": f"{len(crf.state_features_):,}",
        "accuracy": accuracy(crf.predict(test[0]), test[1]),
        "fit_seconds": seconds,
        "predict_seconds": common.median_seconds(lambda: crf.predict(test[0])),
        "sentence_seconds": each_sentence(crf.predict_single, test),
        "marginals_seconds": each_sentence(crf.predict_marginals_single, test),
    }


def main() -> None:
    options = common.parser(__doc__)
    options.add_argument("--data", choices=["ewt", "ocr"], nargs="+", default=["ewt", "ocr"])
    options.add_argument("--orders", type=int, choices=[1, 2], nargs="+", default=[1, 2])
    options.add_argument("--l1", type=float, nargs="+", default=[0, 0.1])
    options.add_argument("--threads", type=int, help="for jtree's fit; by default, all")
    arguments, rows = options.parse_args(), []
    for name in arguments.data:
        train, test = {"ewt": ewt, "ocr": ocr}[name]()
        for l1 in arguments.l1:
            peer = crfsuite(l1, train, test)
            rows.append({"data": name, "l1": l1, "tagger": "CRFsuite", **peer})
            for order in [1] if l1 else arguments.orders:
                row = ours(l1, order, arguments.threads, train, test)
                for job in "fit", "predict", "sentence", "marginals":
                    row[f"{job}_ratio"] = peer[f"{job}_seconds"] / row[f"{job}_seconds"]
                rows.append({"data": name, "l1": l1, "tagger": f"jtree, order {order}", **row})
    common.report(rows, arguments.json)


if __name__ == "__main__":
    main()
