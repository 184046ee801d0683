"""Files as editors, exporters and users really leave them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.builder import F32, I64
from tests.cli.native import BUILD
from tests.differential.support import assert_same, run
from tests.faults.support import capped, save_with_data, scaling

GRAPH = """\
graph(x: f32[N,2]) {
  # A comment.
  y = Elu(Mul(x, f32{2}), alpha=0.25)
  return Add(y, f32[2]{0.5, 1.5}) as z
}
"""
RULES = "# A comment.\nrule double\n  match y = Mul(x, c)\n  where splat(c) == 2.0\n  replace y = Add(x, x)\n"
DOUBLED = GRAPH.replace("Mul(x, f32{2})", "Add(x, x)")
GOLDEN = f"""\
plugins: my.rules
passes: my

=== it doubles
{GRAPH}--- expect
{DOUBLED}
=== once
{DOUBLED}--- expect unchanged
"""
PIPELINE = '{\n  "plugins": ["my.rules"],\n  "stages": ["my"]\n}\n'
HABITS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("  ", "\t").replace(": ", ":\t").replace(" = ", "\t=\t"),
    "no final newline": str.rstrip,
    "blanks at line ends": lambda text: text.replace("\n", " \t\n"),
}


def write_all():
    for name, text in {"m.rgt": GRAPH, "my.rules": RULES, "my.golden": GOLDEN, "my.json": PIPELINE}.items():
        Path(name).write_text(text)
    for name in ("m.xml", "m.onnxtxt"):
        capped("convert", "m.rgt", name)


@pytest.mark.parametrize("habit", HABITS)
def test_text_files_of_any_editor(habit):
    write_all()
    for name in ("m.rgt", "m.xml", "m.onnxtxt", "my.rules", "my.golden", "my.json"):
        Path(name).write_bytes(HABITS[habit](Path(name).read_text()).encode())
    assert "2 passed" in capped("test", "my.golden")
    for name in ("m.rgt", "m.xml", "m.onnxtxt"):
        capped("optimize", name, "out.rgt", "--pipeline", "my.json")
        assert all(part in Path("out.rgt").read_text() for part in ("Add(x, x)", "alpha=0.25", "{0.5, 1.5}")), name


@pytest.mark.parametrize("extension", [".ONNX", ".Onnx", ".XML", ".RGT", ".OnnxTxt"])
@pytest.mark.parametrize("stem", ["my model, v1.2 (final)", "модель 模型 نموذج 🙂", os.fsdecode(b"caf\xe9")], ids=ascii)
def test_paths_in_any_script_and_case(stem, extension):
    Path(stem).mkdir()
    save_with_data(scaling(), "m.onnx")
    path = f"{stem}/{stem}{extension}"
    capped("optimize", "m.onnx", path)
    capped("optimize", path, path)
    assert "no differences" in capped("diff", "m.onnx", path)


@pytest.mark.parametrize("extension", [".onnx", ".xml", ".rgt", ".onnxtxt"])
def test_names_in_any_script(extension):
    given, made = "вход 1 <&>", '出力 "最後" 🙂'
    nodes = [helper.make_node("Neg", [given], ["μέση τιμή"], "שכבה"), helper.make_node("Exp", ["μέση τιμή"], [made])]
    x, y = (helper.make_tensor_value_info(name, F32, ["批 次"]) for name in (given, made))
    onnx.save(
        helper.make_model(
            helper.make_graph(nodes, "גרף ראשי", [x], [y]), ir_version=8, opset_imports=[helper.make_opsetid("", 18)]
        ),
        "m.onnx",
    )
    capped("optimize", "m.onnx", f"between{extension}")
    capped("convert", f"between{extension}", "out.onnx", "--input-shape", f"{given}:3")
    graph = onnx.load("out.onnx").graph
    assert (graph.input[0].name, graph.output[0].name) == (given, made)


@pytest.mark.skipif(not shutil.which("localedef"), reason="there is no localedef to make a locale")
def test_a_locale_with_decimal_commas(folder):
    """The program never takes on a locale, but a Python process may."""
    Path("commas.txt").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    # It warns of the other categories, and so fails.
    subprocess.run(["localedef", "--force", "--inputfile", "commas.txt", "./commas"], capture_output=True, check=False)
    write_all()
    script = """if True:
        import locale, regraft
        locale.setlocale(locale.LC_NUMERIC, "")
        assert locale.str(0.5) == "0,5"
        for name in ("m.rgt", "m.xml", "m.onnxtxt"):
            regraft.optimize(name, "out" + name, pipeline="my.json")
        """
    locale = {"LOCPATH": str(folder), "LC_ALL": "", "LC_NUMERIC": "commas", "PYTHONPATH": str(BUILD / "python")}
    subprocess.run([sys.executable, "-c", script], env=os.environ | locale, check=True)
    for name in ("m.rgt", "m.xml", "m.onnxtxt"):
        capped("optimize", name, "plain" + name, "--pipeline", "my.json")
        assert Path("out" + name).read_text() == Path("plain" + name).read_text()


SHAPELY = """<ir_version: 8, opset_import: ["": 18]>
g (float[N,M] x, float[K,M] w, bool p) => (float[N,M] y, int64[2] size, int64[2] other) {
  a = Relu(x)
  size = Shape(a)
  other = Shape(w)
  b = Reshape(a, size)
  c = Cast<to=1>(b)
  y = If(p) <then_branch = t () => (float[N,M] u) { u0 = Neg(c)  u1 = Shape(u0)  u = Reshape(u0, u1) },
             else_branch = e () => (float[N,M] v) { v = Exp(c) }>
}"""


def unsort(graph):
    for each in (graph, graph.node[-1].attribute[0].g):
        each.node.reverse()


def declare(element, shape):
    def spoil(graph):
        graph.value_info.extend(helper.make_tensor_value_info(name, element, shape) for name in ("a", "b", "gone"))
        graph.node[-1].attribute[0].g.value_info.append(helper.make_tensor_value_info("u0", element, shape))

    return spoil


def minus_one(graph):
    for value in (*graph.input, graph.output[0], *(branch.g.output[0] for branch in graph.node[-1].attribute)):
        for size in value.type.tensor_type.shape.dim:
            size.dim_value = -1


EXPORTS = {
    "unsorted nodes": unsort,
    "stale sizes": declare(F32, [7, 7]),
    "stale rank": declare(F32, [4]),
    "wrong type": declare(I64, ["N", "M"]),
    "-1 for a size": minus_one,
}


@pytest.mark.parametrize("flaw", EXPORTS)
@pytest.mark.parametrize("between", ["between.onnx", "between.xml", "between.rgt", "between.onnxtxt"])
def test_the_flaws_of_exporters(flaw, between):
    model = onnx.parser.parse_model(SHAPELY)
    onnx.save(model, "sound.onnx")
    EXPORTS[flaw](model.graph)
    onnx.save(model, "m.onnx")
    capped("optimize", "m.onnx", between)
    capped("convert", between, "out.onnx")
    feed = {
        "x": np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3),
        "w": np.ones((5, 3), np.float32),
        "p": np.array(True),
    }
    expected = run(Path("sound.onnx"), feed)
    assert isinstance(expected, list)
    assert_same(run(Path("out.onnx"), feed), expected)


def test_minus_one_is_an_unknown_size_wherever_sizes_are_typed():
    Path("m.rgt").write_text("graph(x: f32[-1,2]) { return Neg(x) as y }")
    Path("m.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["": 18]> g (float[-1,2] x) => (float[-1,2] y) { y = Neg(x) }'
    )
    capped("convert", "m.rgt", "m.xml")
    Path("m.xml").write_text(Path("m.xml").read_text().replace('shape="?,2"', 'shape="-1,2"'))
    Path("fixed.rgt").write_text("graph(x: f32[3,2]) { return Neg(x) as y }")
    capped("convert", "fixed.rgt", "opened.rgt", "--input-shape", "x:-1,2")
    for name in ("m.rgt", "m.onnxtxt", "m.xml", "opened.rgt"):
        assert "x: f32[?,2]" in capped("dump", name)
