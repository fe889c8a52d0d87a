import gzip
import random
import unicodedata
from contextlib import suppress

import pandas as pd
import pytest

import jtree
from jtree.data.files import CaseOptions, open_cases, read_cases
from tests.data.files.models import garden

CLEAN = "id,rain,taps,lawn\n007,None,1,dry\nZoë,NA,,wet\nc,TRUE,2,\n"
STARRED = CLEAN.replace(",,", ",*,").replace(",\n", ",*\n")
ROWS = [["007", "None", 1, "dry"], ["Zoë", "NA", None, "wet"], ["c", "TRUE", 2, None]]

SAME = {
    "clean": CLEAN.encode(),
    "mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons": CLEAN.replace(",", ";").replace(";1;", ";1,0;").encode(),
    "separator line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "title": ("Lawn survey, 2024,,\n\n" + CLEAN).encode(),
    "title that is a variable": ("Lawn\n" + CLEAN).encode(),
    "details": ("Target,lawn\nDate,today\n,,,\n" + CLEAN).encode(),
    "details that start with a variable": ("Lawn,dry\nDate,today\n\n" + CLEAN).encode(),
    "title that lists variables": ("Of: rain, taps, lawn;;;\n" + CLEAN.replace(",", ";")).encode(),
    "names above the header": (",Rain,Taps,\n" + CLEAN).encode(),
    "blank rows": (CLEAN.replace("\nc", "\n\n  \n,,,\nc") + ",,,\n\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "quotes": CLEAN.replace(",dry", ', "dry"').replace("007", '"007"').encode(),
    "case": CLEAN.replace("rain", "RAIN").replace("wet", "Wet").encode(),
    "last separator": CLEAN.replace("\n", ",\n").encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "title in words": ("Of rain and taps on the lawn\n" + CLEAN).encode(),
    "aligned": ("Lawn survey\n " + STARRED.replace(",", " \t ").replace("\n", " \n ")).encode(),
    "spaces and quotes": STARRED.replace(",", " ").replace("dry", '"dry"').encode(),
    "doubled tabs": STARRED.replace(",", "\t").replace("007", "007\t").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture(params=["whole", "in blocks"])
def read(request, tmp_path):
    def read(content, model=None, **options):
        path, model = tmp_path / "cases.csv", model or garden()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if request.param == "whole":
            return read_cases(path, model, **options)
        with open_cases(path, model.domain(), CaseOptions(**options, block_size=1)) as file:
            return file.to_pandas().reset_index(drop=True)

    return read


def cells(table):
    return [[None if pd.isna(cell) else cell for cell in row] for row in table.to_numpy(object)]


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it(read, form):
    table = read(SAME[form])
    assert list(table.columns) == ["id", "rain", "taps", "lawn"]
    assert cells(table) == ROWS


def test_only_the_last_row_can_be_a_total(read):
    with pytest.warns(UserWarning, match="the row 'Total' is no case") as caught:
        table = read("id,lawn\na,dry\nMean,wet\nb,dry\nc,dry\nTotal,\n")
    assert (table["id"].tolist(), len(caught)) == (["a", "Mean", "b", "c"], 1)


def test_a_cell_may_hold_lines_and_quotes(read):
    table = read(CLEAN + '"two\n\nlines, ""x""",NA,0,dry\n5" nail,NA,0,dry\nlast,NA,0,dry\n')
    assert table["id"].tolist()[3:] == ['two\n\nlines, "x"', '5" nail', "last"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    path = tmp_path / "cases.csv"
    path.write_text("id,lawn\n" + "a,dry\n" * 50_000 + "très,wet\n", encoding)
    assert read_cases(path, garden())["id"].iloc[-1] == "très"


def test_another_encoding_by_name(read):
    assert read("id,lawn\nЖюли,wet\n".encode("cp1251"), encoding="cp1251")["id"][0] == "Жюли"


@pytest.mark.parametrize("text", ["id,lawn,кашель\n1,dry,no\n", "кашель\nno\n"])
def test_no_column_is_lost_to_another_code_page(read, text):
    model = garden()
    model.add_variable("кашель", ["no", "yes"])
    with pytest.raises(jtree.FormatError, match="name its encoding"):
        read(text.encode("cp1251"), model)
    assert read(text.encode("cp1251"), model, encoding="cp1251")["кашель"][0] == "no"
    assert read("id,lawn\ntrès,dry\n".encode("cp1252"), model)["id"][0] == "très"


def test_a_note_as_wide_as_the_header(read):
    assert cells(read("lawn,as seen,2024\n,lawn,rain\n,wet,\n")) == [["", "wet", None]]


def test_the_user_settles_a_tie(read):
    text = "lawn,dry\nid,lawn\n1,wet\n"
    with pytest.raises(jtree.FormatError, match=r"line 1: .* line 2 is the header; .* header="):
        read(text)
    assert cells(read(text, header=2)) == [["1", "wet"]]
    assert cells(read("note\n" * 200 + text, header=202)) == [["1", "wet"]]
    assert cells(read("id:lawn\na,b:wet\n", separator=":")) == [["a,b", "wet"]]
    assert cells(read("id\tlawn\na b\twet\n", separator="tab")) == [["a b", "wet"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "counted from 1"),
        ({"header": 2}, "line 2: no header names a variable"),
        ({"header": 9}, "line 9: the table is empty"),
        ({"separator": ";"}, "no header names a variable"),
        ({"separator": ", "}, "one ASCII character"),
        ({"encoding": "klingon"}, "no text encoding"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(jtree.FormatError, match=message):
        read(CLEAN, **options)


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_as_r_writes_them(read, separator):
    text = '"taps","lawn"\n"1",2,"dry"\n"2",NA,"wet"\n'.replace(",", separator)
    assert cells(read(text)) == [["1", 2, "dry"], ["2", None, "wet"]]


@pytest.mark.parametrize("name", ["Lawn condition", "grass", ""])
def test_a_column_that_was_meant_as_a_variable(read, name):
    with pytest.warns(UserWarning, match=f"{name!r} is not a variable; did you mean 'lawn'"):
        read(f"rain,{name},taps\nNA,dry,1\n")


def test_accents_as_separate_characters(read):
    model = jtree.MarkovNet()
    model.add_variable("année", ["hiver", "été"])
    assert cells(read(unicodedata.normalize("NFD", "année\nété\n"), model)) == [["été"]]


def test_numbered_states_are_not_taken_for_the_header(read):
    model = jtree.MarkovNet()
    for name in range(3):
        model.add_variable(name, 3)
    assert cells(read("id,2\n0,1\n1,2\n", model)) == [["0", 1], ["1", 2]]
    assert cells(read("id,group,2\n1,0,\n0,1,1\n", model)) == [["1", "0", None], ["0", "1", 1]]
    with pytest.raises(jtree.FormatError, match="this line or line 2"):
        read("Batch,2,,\nid,0,1,2\na,1,0,1\n", model)
    with pytest.raises(jtree.Error, match="line 2"):
        read("id,2\n0,7\n1,2\n", model)


@pytest.mark.parametrize(
    "rows", ["1;wet;\n2;dry;of rain, taps, lawn\n", "1;;of rain, taps, lawn\n2;dry;\n"]
)
def test_a_note_is_not_taken_for_the_header(read, rows):
    assert read("id;lawn;note\n" + rows)["id"].tolist() == ["1", "2"]


def test_a_title_may_stand_above_states_of_its_own(read):
    assert cells(read("Taps,\nid,lawn\n1,dry\n")) == [["1", "dry"]]


def test_an_unnamed_column_may_get_its_first_value_late(read):
    assert read("id,lawn,\n" + "a,dry,\n" * 150 + "b,wet,check\n")[""].iloc[-1] == "check"


def test_in_one_column_a_blank_line_is_an_empty_cell(read):
    with pytest.warns(UserWarning, match="line 3"):
        assert cells(read("lawn\ndry\n\nwet\n\n")) == [["dry"], [None], ["wet"]]


def test_a_point_that_may_mark_thousands(read):
    model = jtree.MarkovNet()
    model.add_variable("dose", ["1", "2", "1000"])
    assert cells(read("dose\n2.000\n1.0\n", model)) == [["2"], ["1"]]
    with pytest.raises(jtree.EvidenceError, match="line 2"):
        read("dose\n1.000\n", model)


def test_without_an_id_a_row_of_empty_cells_is_a_case(read):
    with pytest.warns(UserWarning, match="line 3"):
        table = read("rain,lawn\nNA,dry\n,\n\nNA,wet\n")
    assert cells(table) == [["NA", "dry"], [None, None], ["NA", "wet"]]


def test_a_header_alone(read):
    assert read("id,lawn\n").shape == (0, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\n" + CLEAN + "\nd,NA,0,mud\n", "cases.csv: line 8, column 'lawn'.*'mud'"),
        (CLEAN + '"a\nb",NA,0,dry\nd,NA,9,dry\n', "line 7, column 'taps'"),
        (CLEAN + "d,NA,0", "line 5: the header on line 1 has 4 columns, and this row has 3"),
        (CLEAN + "d,NA,0,dry,more\n", "line 5"),
        (CLEAN + "Not seen: rain; taps; lawn; taps\n", "line 5"),
        ("id,lawn\n1,mud\nNot seen; rain; taps\n", "line [23]"),
        ("id,lawn,note\n1,wte,rain\n2,dry,NA\n", "this line or line 2 is the header"),
        ("id,lawn,note\n1,L1,\n2,L2,rain\n3,L1,NA\n", "this line or line 3"),
        ("id,lawn\n1,wte\nid,lawn\n2,dry\n", "this line or line 3"),
        ("lawn,as seen,2024\n,lawn,\n,wet,\n", "this line or line 2"),
        ("id,lawn,note\n1,mud,\nrain,taps,x\n", "line 3: .* this line or line 1"),
        ("rain,x;lawn\nNA,1;dry\n", "whether ',' or ';'"),
        ("id,lawn\n1,dry,wet\n2,wet,dry\n", "line 2: .* this row has 3"),
        ("id,lawn\n1,wte,\n", "line 2, column 'lawn'"),
        (CLEAN + CLEAN, "line 5, column 'rain'"),
        ('lawn,note\ndry,a\ndry,"open\nwet,b\nwet,c\n', "line 3: a quote"),
        ('lawn,note\ndry,a\ndry,"open\n', "line 3: a quote"),
        ("lawn,lawn\ndry,wet\n", "two columns are named"),
        ('id rain lawn\n"a" NA dry\n"b"  dry\n', "line 3: .* this row has 2"),
        ("lawn,Lawn\ndry,wet\n", "both the variable"),
        ("lwan,x\ndry,1\n", "no header names a variable.*'lawn'"),
        ("", "empty"),
        (b"PK\x03\x04....", "workbook"),
        (b"PAR1 and no more", "damaged"),
        (SAME["gzip"][:-12], "cut off"),
        (bytes(range(256)) * 4, "cases.csv"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(jtree.Error, match=message):
        read(content)


def test_parquet_keeps_the_types_of_other_columns(read):
    table = pd.DataFrame({"id": [5, 6], "taps": [1.0, None], "lawn": ["wet", "dry"]})
    assert cells(read(table.to_parquet())) == [[5, 1, "wet"], [6, None, "dry"]]
    with pytest.raises(jtree.EvidenceError, match="row 2, column 'lawn'"):
        read(table.assign(lawn=["wet", "mud"]).to_parquet())


@pytest.mark.parametrize("ids", [range(1001, 1003), [1001, 7], [2**60 + 1, None]])
def test_parquet_keeps_ids_that_pandas_saved_as_its_index(read, ids):
    index = pd.Index(ids, None if isinstance(ids, range) else object, name="id")
    table = read(pd.DataFrame({"lawn": ["wet", "dry"]}, index).to_parquet())
    assert table["id"].tolist() == list(ids)


@pytest.mark.filterwarnings("ignore:.*(empty cells|did you mean)")
def test_no_note_is_taken_for_the_header_in_silence(tmp_path):
    generator, model, path = random.Random(0), garden(), tmp_path / "cases.csv"
    words, read_whole = ["lawn", "rain", "taps", "wet", "Survey", "of rain", "2024", ""], 0
    for _ in range(300):
        separator, names = generator.choice(",;\t "), generator.sample(list(model.variables), 2)
        rows = [[generator.choice([*model.variables[n], None]) for n in names] for _ in range(3)]
        rows[-1] = [model.variables[name][0] for name in names]
        notes = [generator.choices(words, k=generator.randint(1, 4)) for _ in range(2)]
        cases = [[f"c{n}", *("*" if c is None else c for c in row)] for n, row in enumerate(rows)]
        lines = (separator.join(map(str, line)) for line in [*notes, ["id", *names], *cases])
        path.write_text("\n".join(lines))
        with suppress(jtree.Error):
            table = read_cases(path, model)
            assert list(table.columns) == ["id", *names], path.read_text()
            assert cells(table[names]) == rows
            read_whole += 1
    assert read_whole > 150
