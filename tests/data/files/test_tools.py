"""Files of cases as other programs save them."""

import datetime
import sys

import pytest
from click.testing import CliRunner

import jtree
from jtree.cli import main
from tests.data.files.models import well

CASES = {"depth": ["shallow", "abyss"], "water": ["yes", "no"]}

SAVED = {
    "netica.cas": "// ~->[CASE-1]->~\n// Of depth and water\n\n IDnum\tNumCases\tdepth\twater\n"
    "1\t\t3\t\t1.5\t\tyes  // checked\n// 2\t9\t1\tno\n/* Two\nlines */\n3\t\t1\t\t#3\t\tno\n",
    "commas.CAS": "NumCases,depth,water\n3,1.5,yes\n1,1e3,#0 // last",
    "hugin.dat": '% Of depth, water\n#, depth, water\n3, #1, "yes" % first\n1, 200, "no"\n',
    "spaces.dat": '# depth water\n3 1.5 "yes"\n1 #3 "no"\n',
    "genie.txt": "depth water NumCases\r\nshallow yes 3\r\nabyss no 1\r\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_case_files(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    table = jtree.read_cases(tmp_path / name, well())
    assert table[["NumCases", *CASES]].to_dict("list") == {"NumCases": ["3", "1"], **CASES}


def test_elsewhere_the_marks_of_those_programs_are_text(tmp_path):
    (tmp_path / "cases.csv").write_text("#,note,water\n1,// 5 % off,yes\n")
    table = jtree.read_cases(tmp_path / "cases.csv", well())
    assert table.to_dict("records") == [{"#": "1", "note": "// 5 % off", "water": "yes"}]


def test_a_comment_keeps_the_numbers_of_lines(tmp_path):
    (tmp_path / "one.cas").write_text("water\n/* a\nb */\nyes\n// c\nmud\n")
    with pytest.raises(jtree.EvidenceError, match="line 6, column 'water'"):
        jtree.read_cases(tmp_path / "one.cas", well())


def test_a_hugin_case_is_evidence(tmp_path):
    (tmp_path / "today.hcs").write_text('depth: #1 % Depth = low\n% Seen\nwater: "yes"\n')
    assert jtree.load_evidence(tmp_path / "today.hcs", well()) == {
        "depth": "shallow",
        "water": "yes",
    }


@pytest.fixture
def workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    pytest.importorskip("python_calamine")

    def holding(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "cases.xlsx")
        return tmp_path / "cases.xlsx"

    return holding


def test_a_workbook(workbook):
    day = datetime.date(2024, 5, 1)
    rows = [["Wells"], [], ["id", "day", "depth", "water"], [7, day, 1.234, "yes "], []]
    rows += [["008", None, "200,5", "no"]]
    path = workbook(
        notes=[["water", "is seen"]], wells=[["Beside the table"], *([None, *row] for row in rows)]
    )
    expected = {"id": ["7", "008"], "day": ["2024-05-01", ""], **CASES}
    assert jtree.read_cases(path, well()).to_dict("list") == expected
    assert jtree.read_cases(path, well(), header=4, sheet="wells").to_dict("list") == expected


def test_numbers_beside_texts_with_decimal_commas(workbook):
    path = workbook(a=[["depth"], [1.234], ["0,5"], ["2.500"]])
    assert jtree.read_cases(path, well(), decimal=",")["depth"].tolist() == [
        "shallow",
        "dry",
        "abyss",
    ]
    with pytest.raises(jtree.EvidenceError, match=r"row 4.* 2\.5 or 2500"):
        jtree.read_cases(path, well())


def test_a_closing_total_is_no_case(tmp_path):
    (path := tmp_path / "cases.csv").write_text("id,depth\na,1\nb,2\nTotal,3\n")
    with pytest.warns(UserWarning, match="line 4: the row 'Total' is no case"):
        assert len(jtree.read_cases(path, well())) == 2
    path.write_text("loss,depth\ntotal,1\npartial,2\ntotal,3\n")
    assert len(jtree.read_cases(path, well())) == 3


def test_the_choice_of_sheet(workbook, tmp_path):
    path = workbook(May=[["water"], ["yes"]], June=[["water"], ["no"]], July=[["water"]])
    with pytest.warns(UserWarning, match="sheet 'May', and not from 'June'"):
        assert jtree.read_cases(path, well())["water"].tolist() == ["yes"]
    assert jtree.read_cases(path, well(), sheet="July").shape == (0, 1)
    with pytest.raises(jtree.FormatError, match=r"no sheet 'Jun'; .*'June'"):
        jtree.read_cases(path, well(), sheet="Jun")
    jtree.save(well(), model := tmp_path / "m.jtree")
    line = ["score", str(model), str(path), "water", "--backend", "dense", "--sheet", "june"]
    assert CliRunner().invoke(main, line).stdout.splitlines()[1].startswith("1,0,")


def test_refusals_of_a_workbook(workbook, monkeypatch):
    with pytest.raises(jtree.EvidenceError, match=r"row 4, column 'depth'.*#DIV/0!"):
        jtree.read_cases(workbook(a=[[], ["depth"], ["#N/A"], ["#DIV/0!"]]), well())
    with pytest.raises(jtree.FormatError, match="no header names a variable"):
        jtree.read_cases(path := workbook(a=[["id"], [1]]), well())
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(jtree.FormatError, match=r"jtree-pgm\[excel\]"):
        jtree.read_cases(path, well())
