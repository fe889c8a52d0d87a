"""Empty, cut-off, mislabelled, mutated and oversized files: only `jtree.Error` may come out."""

import gzip
import random
import re
from contextlib import suppress

import pytest

import jtree
from jtree.floats import standard_arithmetic
from jtree.formats import FORMATS, bif, elements, format_of, tokens
from jtree.formats.bif.grammar import read_words
from jtree.limits import MAX_FILE_BYTES
from tests.formats.models import SAMPLES, garden, load_text

FILES = sorted(SAMPLES.iterdir())
JUNK = (
    b'{ } ( ) ; | " < > /* // % # = \\ -1 0 1 2 1e999 1e-999 nan 99999999999999 \xff \x00'.split()
)

pytestmark = pytest.mark.filterwarnings("error")


def mutated(data, rng):
    pieces = re.findall(rb"[\w.]+|[\s\S]", data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(pieces)), rng.choice(pieces)
        choices = [b"", other, rng.choice(JUNK), pieces[at] + b" " + other, rng.randbytes(1)]
        pieces[at] = rng.choice(choices)
    return b"".join(pieces)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_mutations(tmp_path, path):
    rng, data, refused = random.Random(path.name), path.read_bytes(), 0
    for _ in range(300):
        try:
            model = load_text(tmp_path, path.suffix[1:], mutated(data, rng))
        except jtree.Error:
            refused += 1
            continue
        if getattr(model, "undefined_rows", None) or hasattr(model, "static"):
            continue
        graph = model.to_bayes_net() if hasattr(model, "decisions") else model
        graph = graph.to_factor_graph()
        for factor in graph.factors:
            assert factor.values.shape == tuple(len(graph.variables[v]) for v in factor.variables)
    assert refused > 50


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_cut_off_file_is_refused(tmp_path, path):
    data = path.read_bytes()
    for size in range(0, len(data.rstrip().removesuffix(b"% Harvest")) - 8, 7):
        with pytest.raises(jtree.FormatError):
            load_text(tmp_path, path.suffix[1:], data[:size])
    with pytest.raises(jtree.FormatError, match="cut off"):
        load_text(tmp_path, path.suffix[1:], gzip.compress(data)[:-20])


@pytest.mark.parametrize("format", FORMATS)
def test_empty_and_mislabelled_files(tmp_path, format):
    with pytest.raises(jtree.FormatError, match="the file is empty"):
        load_text(tmp_path, format, "")
    for path in FILES:
        if {format_of(path), format} not in ({format}, {"net", "oobn"}):
            with pytest.raises(jtree.FormatError, match=path.name):
                jtree.load(path, format)


def test_mutations_of_evidence(tmp_path):
    rng, model, path = random.Random(0), jtree.load(SAMPLES / "garden.bif"), tmp_path / "evidence"
    for data in [b'{"rain": "no", "wet": ["dry"]}', b"rain=no\nwet=dry", b"2 0 2 1 0"] * 200:
        path.write_bytes(mutated(data, rng))
        with suppress(jtree.Error):
            for name, found in jtree.load_evidence(path, model).items():
                assert set(model.variables[name]) >= (found if type(found) is set else {found})


def test_whole_blocks_of_bif_read_as_their_words_do(tmp_path):
    def outcome(read, text):
        try:
            net = read(text).model
        except jtree.Error as error:
            return str(error)
        tables = [(net.parents(name), net.family(name).values.tolist()) for name in net.variables]
        return net.name, dict(net.variables), tables, list(net.undefined_rows)

    jtree.save(garden(), path := tmp_path / "plain.bif")
    rng, data = random.Random(0), path.read_bytes()
    for _ in range(600):
        text = mutated(data, rng).decode(errors="surrogateescape")
        with standard_arithmetic():
            assert outcome(bif.read, text) == outcome(read_words, text)


def wide_default(parents):
    names = [f"v{index}" for index in range(parents + 1)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    return text + f"probability ({' '.join(names)}) {{ default 0.5 0.5; }}"


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("uai", f"MARKOV {10**15} 2 2", "cut off"),
        ("uai", f"MARKOV 1 {10**15} 0", "limit"),
        ("uai", f"MARKOV 3 {10**7} {10**7 - 1} {10**7 - 2} 0", "limit"),
        ("uai", f"MARKOV 3 {'100000 ' * 3} 1 3 0 1 2 {10**15} 1", "cut off"),
        ("fg", f"1 4 0 1 2 3 {'100000 ' * 4} 0", "too many entries"),
        ("bif", wide_default(70), "limit"),
        ("xml", '<!DOCTYPE b [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><BIF>&b;</BIF>', "entities"),
        ("xdsl", '<!DOCTYPE b [<!ENTITY a SYSTEM "other.txt">]><smile>&a;</smile>', "entities"),
        ("xml", "<BIF>" * 100_000 + "</BIF>" * 100_000, "nested"),
        ("dne", "bnet b { a " + "{" * 100_000, "cut off"),
    ],
    ids=lambda value: value[:20],
)
def test_a_small_file_cannot_ask_for_much(tmp_path, suffix, text, message):
    with pytest.raises(jtree.Error, match=message):
        load_text(tmp_path, suffix, text)


def test_gzip_that_expands_past_the_limit(tmp_path):
    megabyte = gzip.compress(b" " * 2**20)
    with pytest.raises(jtree.TooLargeError, match=f"{MAX_FILE_BYTES:,} bytes"):
        load_text(tmp_path, "bif.gz", megabyte * 10_000)


def test_too_many_words_or_tags(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_FILE_WORDS", 20)
    monkeypatch.setattr(elements, "MAX_XML_TAGS", 5)
    for sample in "garden.bif", "garden.xdsl":
        with pytest.raises(jtree.TooLargeError, match="limit"):
            jtree.load(SAMPLES / sample)


def test_many_variables_of_many_states_are_refused(tmp_path):
    (tmp_path / "m.uai").write_text("MARKOV 200 " + "10000000 " * 200 + "0")
    with pytest.raises(jtree.TooLargeError, match="all the variables together"):
        jtree.load(tmp_path / "m.uai")
