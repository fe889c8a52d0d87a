import pytest

from jtree.display import bars, printable, probability
from jtree.display.text import BAR_COLUMNS, bar, columns, shortened


def test_bars_are_aligned_and_mark_what_was_observed():
    posteriors = {"rain": {"no": 0.75, "yes": 0.25}, 7: {0: 0.0, 1: 1.0}}
    assert bars(posteriors, observed=[7]).splitlines() == [
        "rain  no   0.7500  ██████████████████",
        "      yes  0.2500  ██████",
        "7     0    0.0000",
        "      1    1.0000  ████████████████████████  observed",
    ]
    assert bars({}) == ""


@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("温度", 4),
        ("ñe\u0301", 2),
        ("жар", 3),
        ("\u1112\u1161\u11ab", 2),
        ("🔥", 2),
        ("a\u200cb", 2),
    ],
)
def test_bars_start_in_one_column_in_any_script(name, width):
    assert columns(name) == width
    first, second = bars({name: {"s": 1.0}, "abcde": {"s": 1.0}}).splitlines()
    assert first == second.replace("abcde", name + " " * (5 - width))


def test_control_characters_cannot_reach_the_terminal():
    assert printable("a\x1b[2J\n\t\u202e\udc80é\u3000") == "a\\x1b[2J\\n\\t\\u202e\\udc80é\u3000"
    assert bars({"a\nb": {"\x1b": 0.0}}) == "a\\nb  \\x1b  0.0000"


def test_only_certainty_reads_as_zero_or_one():
    values = [0, 3e-300, 1.4e-4, 0.00999, 0.0123, 0.5, 1 - 1e-9, 1]
    assert list(map(probability, values)) == [
        "0.0000", "3.00e-300", "0.000140", "0.00999", "0.0123", "0.5000", ">.9999", "1.0000"
    ]  # fmt: skip


def test_a_bar_is_as_long_as_its_share():
    assert (bar(0), bar(float("nan")), bar(1.5 / BAR_COLUMNS)) == ("", "", "█▌")


def test_a_long_label_keeps_both_ends():
    assert shortened("start" + "x" * 100 + "end", 12) == "startx…xxend"
