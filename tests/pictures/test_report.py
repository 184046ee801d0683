import re
from pathlib import Path

import pytest
import regraft as package
from selenium.webdriver.common.by import By

from tests.command import ROOT, regraft
from tests.pictures.models import NESTED, SHOWN_NAMES, hostile, saved
from tests.pictures.viewers import open_browser

FATES = """\
opset 18
graph(xs: f32[5,2,3], h0: f32[2,2], a: f32[4], rows: f32[steps,4], n: i64) {
  w = f32[3,2]{1, 2, 3, 4, 5, 6}
  r = f32[2,2]{4, 3, 2, 1}
  state = Loop() @{name="cell"} {
    carry h0 -> h  slice xs -> x  invariant w -> w  invariant r -> r
    next h = Tanh(Add(MatMul(x, w), MatMul(h, r))) -> state
  }
  twice = Loop(i64{2}) @{name="short"} { carry a -> b  next b = Sin(b) -> twice }
  unused = Loop(n) @{name="dead"} { carry a -> b  next b = Cos(b) -> unused }
  mapped = Loop() @{name="map"} { slice rows -> row  stack Relu(row) -> mapped }
  inner = If(bool{true}) {
    invariant a -> a  invariant n -> n
    then {
      deep = Loop(n) @{name="inlined"} { carry a -> b  invariant a -> c  next b = Mul(Cos(b), Exp(c)) -> deep }
      return deep
    }
    else { return a }
  }
  sibling = Loop(n) @{name="sibling"} { carry a -> b  next b = Erf(b) -> sibling }
  return state, twice, mapped, inner, sibling
}
"""


@pytest.fixture(scope="module")
def browser():
    with open_browser() as driver:
        yield driver


@pytest.fixture
def show(browser):
    def optimize_and_open(text, *flags, name="model.rgt", output="out.rgt"):
        regraft("optimize", saved(text, name), output, "--report", "report.html", "--quiet", *flags)
        browser.set_window_size(1300, 900)
        browser.get(Path("report.html").resolve().as_uri())
        return browser

    return optimize_and_open


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def chart(page, selector):
    """The text and the width of each visible bar, by the row's label."""
    rows = """return [...document.querySelectorAll(arguments[0] + ' tr')]
      .filter(row => row.offsetParent).map(row => [
        row.cells[0].firstChild.textContent,
        [...row.querySelectorAll('.bar')].map(
          bar => [bar.textContent, bar.firstChild.getBoundingClientRect().width])])"""
    return dict(page.execute_script(rows, selector))


def fates(page):
    return dict(zip(texts(page, "#loops tbody th"), texts(page, "#loops tbody td:first-of-type"), strict=True))


def test_the_charts_give_the_jobs_figures(show):
    page = show(FATES)
    _, report = package.optimize("model.rgt")
    page.execute_script("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    ops = chart(page, "#ops")
    assert {op: [int(text) for text, _ in bars] for op, bars in ops.items()} == {
        op: [report.before.get(op, 0), report.after.get(op, 0)] for op in report.before | report.after
    }
    unit = ops["Tanh"][0][1]
    assert unit > 10
    assert all(width == pytest.approx(int(text) * unit, abs=1) for bars in ops.values() for text, width in bars)
    assert {rule: int(bar[0]) for rule, [bar] in chart(page, "#rules").items()} == report.patches
    times = chart(page, "#time")
    assert {"raise-cells", "constant-branches"} <= set(times)
    assert all(re.fullmatch(r"[\d.]+ m?s", bar[0]) for [bar] in times.values())


def test_the_reader_picks_a_size_for_symbolic_costs(show):
    page = show("opset 18 graph(x: f32[rows,4]) { return MatMul(x, f32[4,2]{1, 2, 3, 4, 5, 6, 7, 8}) as y }")
    assert any(text.startswith("8*rows") for text in texts(page, ".cards dd"))
    assert chart(page, "#cost")["MatMul"][1][0] == "512"
    page.find_element(By.ID, "size-1").click()
    assert chart(page, "#cost")["MatMul"][1][0] == "8"


def test_each_loop_is_paired_with_what_came_of_it(show):
    page = show(FATES)
    assert fates(page) == {
        "cell": "raised to RNN",
        "short": "unrolled",
        "dead": "removed",
        "map": "replaced by flat ops",
        "inlined": "kept",
        "sibling": "kept",
    }

    def ops(loop, figure):
        return texts(page, f"#loop-{loop} figure:nth-child({figure}) .box:is(.layer, .elementwise, .op) .head")

    assert ops(1, 1) == ["MatMul", "MatMul", "Add", "Tanh"]
    assert "RNN" in ops(1, 2)
    assert (ops(2, 1), ops(2, 2)) == (["Sin"], ["Sin", "Sin"])
    assert (ops(3, 2), ops(4, 2)) == ([], ["Relu"])
    # The last two are fused.
    assert {"Cos", "Mul", "Erf"} <= set(ops(5, 2)) & set(ops(6, 2))
    assert "fuse-with-earlier-loop" in texts(page, "#loop-5 li")


def test_stacked_layers_that_share_a_guard_are_both_raised(show):
    layer = """h{0}, y{0} = Loop(Shape(y{1}, end=1)) @{{name="layer{0}"}} {{
      carry start -> h  slice y{1} -> x  invariant w -> w  invariant r -> r
      out = Tanh(Add(MatMul(x, w), MatMul(h, r)))  next h = out -> h{0}  stack out -> y{0} }}"""
    text = f"""opset 18 graph(y0: f32[steps,1,2], start: f32[1,2], w: f32[2,2], r: f32[2,2]) {{
      {layer.format(1, 0)} {layer.format(2, 1)} return y2 }}"""
    for output in "out.rgt", "out.onnx":
        assert fates(show(text, output=output)) == {"layer1": "raised to RNN", "layer2": "raised to RNN"}


def test_a_loop_that_a_rewrite_makes_is_shown(show):
    text = """opset 18 graph(x: f32[steps,1,2], w: f32[1,3,2], r: f32[1,3,3]) {
      y, h = RNN(x, w, r, hidden_size=3) @{name="layer"}  return y }"""
    assert fates(show(text, "--forbid", "RNN")) == {"layer": "made"}


def test_text_fits_its_box_and_no_boxes_overlap(show):
    page = show(NESTED, "--passes", "dead-code")
    assert len(texts(page, "figure:first-child .back")) == 1
    faults = """
      const within = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 &&
        a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
      const apart = (a, b) => a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top;
      const frame = element => element.getBoundingClientRect();
      const boxes = [...document.querySelectorAll('.box')];
      return [boxes.length, boxes.filter(box => !within(frame(box), frame(box.querySelector('rect'))) ||
        !within(frame(box), frame(box.closest('svg'))) ||
        boxes.some(other => other != box && !apart(frame(box), frame(other)))).map(box => box.textContent)];"""
    count, misplaced = page.execute_script(faults)
    assert (count > 25, misplaced) == (True, [])


def test_names_stay_text_and_the_page_stands_alone(show):
    file = '<img src=x onerror=hacked=1> "&amp;.rgt'
    page = show(hostile(list(SHOWN_NAMES)), name=file)
    assert page.title == f"regraft: {file}"
    assert texts(page, "script, img, link, iframe, [src], [onerror], [href]:not([href^='#'])") == []
    assert not re.search(r"url\(|@import|https?:", Path("report.html").read_text())
    assert list(fates(page)) == list(SHOWN_NAMES.values())
    assert {f"d::{name}" for name in SHOWN_NAMES.values()} <= set(texts(page, "#ops th"))
    drawn = list(SHOWN_NAMES.values())[:12]
    assert texts(page, "figure:first-child .box.input .head") == drawn


def test_it_fits_a_phone_and_follows_the_readers_theme(show):
    page = show(FATES.replace("sibling", "long" * 40))
    # A window cannot be that narrow, but a frame can. Its colour scheme is what the page inside it prefers.
    frame = '<iframe src="report.html" style="width: 360px; color-scheme: {}"></iframe>'
    Path("phone.html").write_text(frame.format("light") + frame.format("dark"))
    page.get(Path("phone.html").resolve().as_uri())
    for index, is_dark in enumerate([False, True]):
        page.switch_to.frame(index)
        assert (
            page.execute_script("const root = document.documentElement; return root.scrollWidth - root.clientWidth")
            == 0
        )
        body = page.find_element(By.TAG_NAME, "body")
        ink, paper = (
            int(re.search(r"\d+", body.value_of_css_property(key))[0]) for key in ("color", "background-color")
        )
        assert (ink - paper if is_dark else paper - ink) > 180
        page.switch_to.default_content()


def test_thousands_of_loops_and_a_huge_body_give_a_bounded_page():
    small = "".join(f"v{k + 1} = Loop(n) {{ carry v{k} -> b  next b = Sin(b) -> v{k + 1} }}\n" for k in range(2000))
    body = "".join(f"b{k + 1} = Cos(b{k})\n" for k in range(5000))
    text = f"""opset 18 graph(n: i64, v0: f32[2]) {{ {small}
      y = Loop(n) {{ carry v2000 -> b0 {body} next b0 = b5000 -> y }} return y }}"""
    regraft("optimize", saved(text), "out.rgt", "--report", "report.html")
    page = Path("report.html").read_text()
    assert "2001 loops before, 2001 after. The 100 largest are listed." in page
    assert (page.count("<article"), page.count("only the first part is drawn")) == (12, 2)
    assert len(page) < 500_000


def test_a_report_changes_nothing_in_the_model():
    regraft("optimize", saved(FATES), "plain.onnx")
    package.optimize("model.rgt", "watched.onnx", report=Path("report.html"))
    assert Path("plain.onnx").read_bytes() == Path("watched.onnx").read_bytes()
    assert "raised to RNN" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("report", "status", "message"),
    [
        ("in.xml", 2, "would overwrite the model in.xml"),
        ("in.bin", 2, "would overwrite the weights of the model in.xml"),
        ("./out.onnx", 2, "would overwrite the model out.onnx"),
        ("out.onnx.data", 2, "would overwrite the weights"),
        ("link.html", 2, "would overwrite the model out.onnx"),
        ("missing/report.html", 1, "missing/report.html"),
    ],
)
def test_a_bad_path_is_refused_before_anything_is_written(report, status, message):
    regraft("convert", ROOT / "examples/transposed_scan.onnx", "in.xml")
    Path("link.html").symlink_to("out.onnx")

    def files():
        return {file.name: file.read_bytes() for file in Path().iterdir() if file.is_file()}

    before = files()
    assert message in regraft("optimize", "in.xml", "out.onnx", "--report", report, status=status).stderr
    assert files() == before


def test_a_failed_job_leaves_the_earlier_report():
    Path("report.html").write_text("earlier")
    regraft("optimize", saved("graph("), "out.onnx", "--report", "report.html", status=1)
    assert Path("report.html").read_text() == "earlier"
