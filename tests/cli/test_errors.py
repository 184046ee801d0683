import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.builder import Builder
from tests.command import BINARY, regraft


def message(*arguments, status):
    """Also checks that the failure leaves the folder as it was."""
    before = sorted(Path().iterdir())
    result = regraft(*arguments, status=status)
    assert sorted(Path().iterdir()) == before
    assert result.stdout == ""
    assert result.stderr.startswith("regraft: ")
    assert "internal error" not in result.stderr
    return result.stderr


def scaling():
    graph = Builder()
    graph.output(graph.op("Mul", graph.input((1024,)), np.arange(1024, dtype=np.float32), name="scale"), (1024,))
    return graph.model()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("optimise model.rgt out.onnx", "unknown command 'optimise'; did you mean 'optimize'?"),
        ("optimize model.rgt", "OUT is required"),
        ("optimize model.rgt out.onnx --pases ports", "unknown flag '--pases'; did you mean '--passes'"),
        ("optimize model.rgt out.onnx --passes dead-cod", "did you mean 'dead-code'?"),
        ("optimize model.rgt out.onnx --skip zzzzzz", "`regraft passes` lists them"),
        ("optimize model.rgt out.onnx --forbid Gem", "unknown op 'Gem'; did you mean 'Gemm'"),
        ("optimize model.rgt out.onnx --stop-after -1", "--stop-after"),
        ("optimize model.rgt out.onnx --fold-limit lots", "--fold-limit"),
        ("optimize model.rgt out.onnx --fold-limit -1", "--fold-limit"),
        ("optimize --fold-limit 1.5 -- model.rgt out.onnx", "'1.5' is not a size"),
        ("optimize model.rgt out.onnx --pipeline model.rgt", "model.rgt: parse error at line 1"),
        ("optimize model.rgt out.pb2", ".onnx"),
        ("match model.rgt", "give a pattern"),
        ("match model.rgt Add(x,", "pattern:1:"),
    ],
)
def test_bad_usage(command, expected):
    assert expected in message(*command.split(), status=2)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("optimize absent.onnx out.onnx", "absent.onnx"),
        ("optimize model.rgt absent/out.onnx", "absent/out.onnx"),
        ("optimize model.rgt out.onnx --plugin absent.rules", "absent.rules"),
        ("optimize model.rgt out.onnx --pipeline absent.json", "absent.json"),
        ("dump absent.rgt", "absent.rgt"),
        ("diff model.rgt absent.onnx", "absent.onnx"),
        ("test absent", "absent"),
    ],
)
def test_a_missing_file_is_named(command, path):
    text = message(*command.split(), status=1)
    assert path in text
    assert "no such file" in text.lower()


@pytest.mark.parametrize(
    "content", [b"", b"not a model\n", scaling().SerializeToString()[:2000]], ids=["empty", "text", "cut"]
)
def test_a_damaged_file_is_named(content):
    Path("bad.onnx").write_bytes(content)
    assert "bad.onnx" in message("optimize", "bad.onnx", "out.onnx", status=1)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda graph: graph.node[0].input.__setitem__(0, "nowhere"), ["scale", "nowhere"]),
        (lambda graph: graph.node[0].input.__setitem__(0, graph.node[0].output[0]), ["scale"]),
        (lambda graph: graph.node[0].input.pop(), ["scale", "Mul"]),
        (lambda graph: graph.initializer[0].dims.append(2), ["constant_"]),
        (lambda graph: setattr(graph.output[0], "name", "lost"), ["lost"]),
    ],
    ids=["undefined operand", "cycle", "missing operand", "short tensor", "undefined output"],
)
def test_a_malformed_graph_names_the_place(damage, words):
    model = scaling()
    damage(model.graph)
    onnx.save(model, "bad.onnx")
    text = message("optimize", "bad.onnx", "out.onnx", status=1)
    assert all(word in text for word in ["bad.onnx", *words]), text


def test_missing_external_data_is_named():
    onnx.save(scaling(), "model.onnx", save_as_external_data=True, location="weights.bin")
    Path("weights.bin").unlink()
    assert "weights.bin" in message("optimize", "model.onnx", "out.onnx", status=1)


def test_text_errors_give_line_and_column():
    Path("bad.rules").write_text("rule r\n  match y = Neg(x)\n  replace y = Abs(z)\n")
    assert "bad.rules:3:19: " in message("optimize", "model.rgt", "out.onnx", "--plugin", "bad.rules", status=1)
    Path("bad.rgt").write_text("graph(x: f32) {\n  return Rellu(x)\n}")
    assert "bad.rgt:2:10: unknown op 'Rellu'" in message("dump", "bad.rgt", status=1)


def test_an_op_that_the_opset_lacks_is_named():
    Path("new.rgt").write_text("opset 11\ngraph(x: f32[2]) { y = BitCast(x, to=6)  return y }")
    assert "BitCast 'y'" in message("convert", "new.rgt", "out.onnx", status=1)


def test_a_write_that_fails_keeps_the_old_file(folder):
    onnx.save(scaling(), "model.onnx")
    Path("out.onnx").write_text("old")
    result = subprocess.run(
        [BINARY, "optimize", "model.onnx", "out.onnx"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "out.onnx" in result.stderr
    assert Path("out.onnx").read_text() == "old"
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "model.rgt", "out.onnx"]
