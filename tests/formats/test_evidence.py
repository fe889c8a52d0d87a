import pytest

import jtree
from tests.formats.models import garden


@pytest.fixture
def file(tmp_path):
    def holding(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return holding


@pytest.mark.parametrize(
    "text",
    [
        '{"season": "autumn", "rain": "no", "wet": null}',
        "\ufeff# Seen today\r\n Season = AUTUMN \r\n\r\nrain=no",
        "season = \"autumn\"\n'rain' = 'no'  # so far\nwet=\n",
        "2 0 2 1 0",
        "1\n2 0 2 1 0\n",
        "c two findings\n2\n0 2\n1 0\n",
    ],
)
def test_each_form(file, text):
    assert jtree.load_evidence(file(text), garden()) == {"season": "autumn", "rain": "no"}


@pytest.mark.parametrize("text", ["0", "1\n0", "{}", "# nothing"])
def test_no_evidence(file, text):
    assert jtree.load_evidence(file(text), garden()) == {}


def test_only_a_uai_file_may_be_empty(tmp_path, file):
    (tmp_path / "none.evid").touch()
    assert jtree.load_evidence(tmp_path / "none.evid", garden()) == {}
    with pytest.raises(jtree.FormatError, match="the file is empty"):
        jtree.load_evidence(file("\n"), garden())


def test_a_list_is_a_set_of_states(file):
    evidence = jtree.load_evidence(file('{"season": ["spring", "summer"]}'), garden())
    assert evidence == {"season": {"spring", "summer"}}


def test_lines_are_read_as_on_the_command_line(file):
    evidence = jtree.load_evidence(file("season = spring, 'summer'\nrain = ?\n"), garden())
    assert evidence == {"season": {"spring", "summer"}}


def test_numbers_and_odd_characters_as_labels(file):
    model = jtree.MarkovNet()
    model.add_variable("c", ["x #1", "x"])
    model.add_variable(3, 2)
    model.add_variable("a=b", ["<65", ">=65"])
    evidence = jtree.load_evidence(file("c = x #1\n3=1.0\na=b=>=65"), model)
    assert evidence == {"c": "x #1", 3: 1, "a=b": ">=65"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rain=no\nrian=yes", "line 2: unknown variable 'rian'.* 'rain'"),
        ("rain=no\nrain=yes", "line 2: 'rain' is given twice"),
        ("rain=no\nwet", "line 2: expected NAME=STATE"),
        ('{"rain": "no", "rain": "yes"}', "given twice"),
        ('{"rain": 1}', "no state 1"),
        ('{\n"rain": no}', "line 2: not valid JSON"),
        ("[" * 100_000, "nests too deeply"),
        ('["rain"]', "one object"),
        ("1 3 0", "no variable 3"),
        ("1 1 2", "no state 2"),
        ("2 0 1", "expected 2 pairs"),
        ("2\n1 0 1\n1 0 2", "only one sample"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_evidence(file, text, message):
    with pytest.raises(jtree.FormatError, match=message):
        jtree.load_evidence(file(text), garden())


def test_query_files(file):
    assert jtree.load_query(file("2 2 0\n"), garden()) == ["wet", "season"]
    assert jtree.load_query(file(""), garden()) == []
    for text, message in ("1 3", "no variable 3"), ("2 0", "cut off"), ("1 0 1", "the end"):
        with pytest.raises(jtree.FormatError, match=message):
            jtree.load_query(file(text), garden())
