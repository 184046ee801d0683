import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.command import regraft

PAIR = "opset 18\ngraph(a: f32[n,2], b: f32[n,2]) {\n  d = Sub(a, b)\n  s = Add(a, b)\n  return d, s\n}\n"
A = np.array([[5, 7], [1, 0]], np.float32)
B = np.array([[1, 2], [3, 4]], np.float32)


@pytest.fixture(autouse=True)
def pair(folder):
    Path("pair.rgt").write_text(PAIR)
    np.save("a.npy", A)
    np.save("b.npy", B)


def save_pb(path, array, name=""):
    onnx.save_tensor(numpy_helper.from_array(array, name), path)


def identity_of(type_text):
    Path("same.rgt").write_text(f"opset 21\ngraph(x: {type_text}) {{\n  y = Identity(x)\n  return y\n}}\n")
    return "same.rgt"


@pytest.mark.parametrize(
    "inputs",
    [
        "a.npy b.npy",
        "b=b.npy a=a.npy",
        "b.npy a=a.npy",
        "--feed b=b.npy --feed a.npy",
        "named.npz",
        "packed.NPZ",
        "unnamed.npz",
        "a=named.npz b=named.npz",
        "b.pb a.pb",
        "data",
        "a=[[5,7],[1,0]] b.npy",
        "doubles.npy fortran.npy",
        "k=1.npy b.npy",
    ],
)
def test_inputs_come_in_any_form(inputs):
    np.savez("named.npz", b=B, a=A)
    with Path("packed.NPZ").open("wb") as file:
        np.savez_compressed(file, a=A, b=B)
    np.savez("unnamed.npz", A, B)
    save_pb("a.pb", A, "a")
    save_pb("b.pb", B, "b")
    Path("data").mkdir()
    save_pb("data/input_0.pb", A)
    save_pb("data/input_1.pb", B)
    np.save("doubles.npy", A.astype(">f8"))
    np.save("fortran.npy", np.asfortranarray(B))
    np.save("k=1.npy", A)
    result = regraft("run", "pair.rgt", *inputs.split(), "-o", "out.npz")
    assert "output d = f32[2,2]{4, 5, -2, -4}" in result.stdout
    outputs = np.load("out.npz")
    assert list(outputs) == ["d", "s"]
    np.testing.assert_array_equal(outputs["d"], A - B, strict=True)
    np.testing.assert_array_equal(outputs["s"], A + B, strict=True)


@pytest.mark.parametrize("model", ["pair.onnx", "pair.xml", "pair.onnxtxt"])
def test_every_format_runs(model):
    regraft("convert", "pair.rgt", model)
    assert regraft("run", model, "a.npy", "b.npy", "-o", "results/", "-q").stdout == ""
    written = [onnx.load_tensor(f"results/output_{k}.pb") for k in range(2)]
    assert [tensor.name for tensor in written] == ["d", "s"]
    np.testing.assert_array_equal(numpy_helper.to_array(written[0]), A - B)


@pytest.mark.parametrize(
    ("element", "array"),
    [
        ("f16[2]", np.array([0.5, np.inf], np.float16)),
        ("i64", np.array(-(2**62))),
        ("u64[1]", np.array([2**64 - 1], np.uint64)),
        ("bool[2,0]", np.zeros((2, 0), bool)),
        ("c64[1]", np.array([1 + 2j], np.complex64)),
        ("string[3]", np.array(["", "naïve", "日本語🙂"])),
        ("bf16[2]", np.array([1.5, -3], np.float32)),
        ("i4[3]", np.array([-8, 7, 1], np.int8)),
    ],
)
def test_npy_keeps_every_value(element, array):
    np.save("x.npy", array)
    regraft("run", identity_of(element), "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), array, strict=True)


@pytest.mark.parametrize("saved", ["saved.npz", "saved.pb", "saved/"])
@pytest.mark.parametrize("length", [0, 2])
def test_a_sequence_is_saved_and_read_back(saved, length):
    Path("x.pb").write_bytes(
        numpy_helper.from_list([A, B][:length], "x", onnx.SequenceProto.TENSOR).SerializeToString()
    )
    model = identity_of("seq<f32[2,2]>")
    regraft("run", model, "x.pb", "--save-inputs", saved)
    regraft("run", model, saved, "-o", "y.pb")
    items = numpy_helper.to_list(onnx.SequenceProto.FromString(Path("y.pb").read_bytes()))
    np.testing.assert_array_equal(items, [A, B][:length])


def test_missing_inputs_are_made_up_from_the_seed():
    def run(name, *flags):
        output = regraft("run", "pair.rgt", "-o", f"{name}.npz", "--save-inputs", "in.npz", *flags).stdout
        return output, dict(np.load("in.npz")), Path(f"{name}.npz").read_bytes()

    output, inputs, first = run("first", "--dim", "n=7")
    assert "made up a = f32[7,2]" in output
    np.testing.assert_array_equal(np.load("first.npz")["d"], inputs["a"] - inputs["b"])
    assert run("again", "--input-shape", "a:7,2")[2] == first
    assert run("other", "--dim", "n=7", "--seed", "1")[2] != first
    output, inputs, _ = run("part", "a.npy")
    assert "made up a" not in output
    assert inputs["b"].shape == A.shape


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("c=a.npy", 2, "no input is named 'c'"),
        ("extra.npz", 2, "no input is named 'aa'; did you mean 'a'"),
        ("a=one", 2, "'one' is not a number"),
        ("a.txt", 2, "inputs are .npy, .npz or .pb files"),
        ("-o out.npy", 2, "this file holds one value, and there are 2"),
        ("-o out.txt", 2, "values are written as .npz"),
        ("--lazy --eager", 2, "excludes"),
        ("gone.npy", 1, "gone.npy: No such file"),
        ("a.npy b.npy a.npy", 1, "every input has its value already"),
        ("wide.npy", 1, "wide.npy: for input 'a', it is f32[2,3], and the input is f32[n,2]"),
        ("cut.npy", 1, "cut.npy: its data is cut short"),
        ("cut.npz", 1, "cut.npz: this is not a whole .npz archive"),
        ("objects.npz", 1, "member 'a': it holds Python objects"),
        ("notes.npz", 1, "member 'notes.txt': this is not a .npy file"),
        ("model.pb", 1, "model.pb: this is not an ONNX tensor"),
        ("a.npy long.npy", 1, "pair.rgt: Sub 'd'"),
    ],
)
def test_bad_inputs_are_named(arguments, status, message):
    np.savez("extra.npz", aa=A)
    np.savez("objects.npz", a=np.array([None]))
    np.save("wide.npy", np.zeros((2, 3), np.float32))
    np.save("long.npy", np.zeros((3, 2), np.float32))
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    Path("cut.npz").write_bytes(Path("extra.npz").read_bytes()[:-30])
    Path("model.pb").write_bytes(b"\xff\xff\xff")
    with zipfile.ZipFile("notes.npz", "w") as archive:
        archive.writestr("notes.txt", "these are not numbers")
    result = regraft("run", "pair.rgt", *arguments.split(), status=status)
    assert message in result.stderr
    assert not list(Path().glob("out.*"))


def test_an_unknown_op_is_named():
    Path("custom.rgt").write_text("graph(x: f32[2]) {\n  y: f32[2] = my.ops::Mystery(x)\n  return y\n}\n")
    assert "my.ops::Mystery 'y'" in regraft("run", "custom.rgt", "x=1", status=1).stderr
