from pathlib import Path

import pytest

from tests.command import regraft

CASES = """\
# About the file.
passes: no-ops

=== no expectation yet
graph(x: f32[2]) {
  return Neg(Identity(x)) as y  # About a node.
}

# About the next case.
=== a stale expectation
graph(x: f32[2]) { return Exp(x) as y }
--- expect
graph(x: f32[2]) { return Abs(x) as y }
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_update_keeps_comments_and_line_ends(newline):
    path = Path("cases.golden")
    path.write_text(CASES, newline=newline)
    report = regraft("test", ".", status=1).stdout
    assert "cases.golden:10: a stale expectation" in report
    assert report.endswith("0 passed, 2 failed\n")

    assert regraft("test", path, "--update").stdout.endswith("2 updated\n")
    assert regraft("test", path).stdout == "2 passed, 0 failed\n"
    text = path.read_bytes().decode()
    assert text.count("\n") == text.count(newline)
    assert text.count("# About") == 3
    assert "Abs" not in text


def test_update_refuses_a_wrong_rule():
    Path("wrong.rules").write_text("rule drop-abs\n  match y = Abs(x)\n  replace y = x\n")
    text = "plugins: wrong.rules\n=== wrong\ngraph(x: f32[8]) { return Exp(Abs(x)) as y }\n"
    Path("cases.golden").write_text(text)
    assert "FAILED cases.golden:2: wrong" in regraft("test", "cases.golden", "--update", status=1).stdout
    assert Path("cases.golden").read_text() == text


def test_a_misspelt_setting_is_reported():
    Path("cases.golden").write_text(CASES.replace("passes:", "pases:"))
    assert "cases.golden:2: unknown setting 'pases'; did you mean 'passes'?" in regraft("test", ".", status=1).stdout
