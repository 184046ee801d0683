"""What counts as the same, across formats, interfaces and runtimes."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import regraft as package

from tests.command import BINARY, regraft
from tests.verify.support import model, verified

NET = """graph(x: f32[batch,4], gain: f32, bias: f32[3] = f32[3]{1, 2, 3}) {
  hidden = Tanh(MatMul(x, f32[4,3]{0.1, -0.2, 0.3, 0.4, 0.5, -0.6, 0.7, 0.8, 0.9, -1.1, 1.2, 1.3}))
  y = Add(Mul(Identity(hidden), gain), bias)
  return y, ArgMax(y, axis=1) as best
}"""


def unary(expression, type_="f32[N,8]"):
    return f"graph(x: {type_}) {{ return {expression} as y }}"


def test_the_table():
    lines = regraft("verify", model("a.onnx", NET), model("b.xml", NET)).stdout.splitlines()
    assert lines[0].split() == ["output", "worst", "error", "relative", "allowed"]
    assert [line.split()[0::3] for line in lines[1:3]] == [["y", "1.0e-04"], ["best", "0"]]
    assert lines[-1].startswith("the models agree on ")
    assert regraft("verify", "a.onnx", "b.xml", "-q").stdout == ""


def test_rounding_passes_and_a_small_fault_does_not():
    third = unary("Div(x, f32{3})")
    assert 0 < verified(third, unary("Mul(x, f32{0.33333334})"))["outputs"][0]["relative_error"] < 1e-6
    report = verified(third, unary("Mul(x, f32{0.333})"), status=1)
    assert report["outputs"][0]["relative_error"] == pytest.approx(1e-3, rel=0.5)
    verified("a.rgt", "b.rgt", "--rtol", "1e-2")
    verified("a.rgt", "b.rgt", "--rtol", "0", "--atol", "0.01")
    verified(third, unary("Mul(x, f32{0.33333334})"), "--rtol", "0", status=1)


def test_tiny_and_huge_numbers_hide_nothing():
    verified(unary("Mul(x, f32{1e-20})"), unary("Mul(x, f32{2e-20})"), status=1)
    masked = "Concat(f32[1,8]{{-3e38}}, {}(x), axis=0)"
    verified(unary(masked.format("Sin")), unary(masked.format("Tanh")), status=1)


def test_large_columns_do_not_hide_small_ones():
    graph = "Concat(Add(Mul(x, f32{{100}}), f32{{640}}), Mul(Sigmoid(ReduceMean(x, [1])), f32{{{}}}), axis=1)"
    verified(unary(graph.format(1)), unary(graph.format(1.02)), status=1)


def test_an_offset_that_cancels_is_rounding():
    assert "over the tolerance" in verified(unary("Sub(Add(x, f32{100}), f32{100})"), unary("Identity(x)"))["notes"][0]
    verified("a.rgt", unary("Add(x, f32{0.01})"), status=1)


def test_a_tie_that_rounding_breaks_is_excused():
    np.save("x.npy", np.arange(1, 2001, dtype=np.float32).reshape(-1, 8) * np.float32(0.7))
    report = verified(unary("Floor(Div(x, f32{0.7}))"), unary("Floor(Mul(x, Reciprocal(f32{0.7})))"), "x.npy")
    assert "over the tolerance" in report["notes"][0]


def test_so_is_rounding_that_a_model_of_token_ids_magnifies():
    table = ", ".join(f"{0.1 * k + 0.013:.3f}" for k in range(32))
    graph = "graph(ids: i64[N,64]) {{ return Sin(Mul({}, f32{{9000}})) as y }}"
    row = f"Gather(f32[32]{{{table}}}, ids)"
    report = verified(graph.format(f"Div({row}, f32{{3}})"), graph.format(f"Mul({row}, f32{{0.33333334}})"))
    assert "over the tolerance" in report["notes"][0]
    verified("a.rgt", graph.format(f"Mul({row}, f32{{0.3334}})"), status=1)


def test_half_precision_is_judged_by_the_norm():
    def off_by(first):
        return unary(f"Cast(Mul(x, f32[64]{{{first}{', 1' * 63}}}), to=f16)", "f32[64]")

    verified(unary("Identity(x)", "f32[64]"), off_by(1.09))
    verified("a.rgt", off_by(2), status=1)
    verified("a.rgt", off_by(1.09), "--rtol", "0.03", status=1)


def test_integers_are_exact_beyond_what_a_double_holds():
    first, second = (unary(f"Add(x, i64{{{2**60 + k}}})", "i64[2]") for k in (0, 1))
    verified(first, second, "--rtol", "1", status=1)


def test_other_names_and_types_are_paired_and_told():
    other = "graph(input: i32[N]) { return Cast(Abs(input), to=f16) as out }"
    notes = verified(unary("Cast(Abs(x), to=f32)", "i64[N]"), other)["notes"]
    assert "input 'x' is taken to be 'input' in the result" in notes
    assert "output 'y' is f16 in the result, not f32" in notes


def test_an_edited_result():
    regraft("optimize", model("a.onnx", NET), "b.onnx", "--dim", "batch=6", "--input-value", "gain=2", "--outputs", "y")
    assert "no output 'best'" in verified("a.onnx", "b.onnx", status=1)["reason"]
    assert "give gain=VALUE" in verified("a.onnx", "b.onnx", "--outputs", "y", status=1)["notes"][1]
    assert "only as f32[6,4]" in verified("a.onnx", "b.onnx", "gain=2", "--outputs", "y")["notes"][0]
    assert "needs an input 'gain'" in verified("b.onnx", "a.onnx", status=1)["reason"]


@pytest.mark.parametrize("output", ["out.onnx", "out.xml"])
@pytest.mark.parametrize(
    "edits",
    [
        "--dim batch=7 --input-value gain=3 --freeze-defaults",
        "--inputs hidden --outputs y --rename y=hidden,hidden=y",
        "--fp16 --keep hidden --strip-metadata",
        "--assume batch>=1 --feed gain=0.5 --seed 4",
    ],
)
def test_edits_are_part_of_what_is_asked(output, edits):
    assert "the models agree" in regraft("optimize", model("a.onnx", NET), output, "--verify", *edits.split()).stdout
    regraft("optimize", "a.onnx", "plain" + output[3:], *edits.split("--feed")[0].split())
    assert Path(output).read_bytes() == Path("plain" + output[3:]).read_bytes()


def test_random_outputs_are_compared_by_distribution():
    noise = "RandomNormalLike(x)"
    twice = f"graph(x: f32[4,8]) {{ a = {noise} b = {noise} return Sub(a, b) as y }}"
    assert verified(twice, unary("RandomNormalLike(x, scale=1.4142135)", "f32[4,8]"))["outputs"][0]["random"]
    merged = f"graph(x: f32[4,8]) {{ a = {noise} return Sub(a, a) as y }}"
    assert "same on every run" in verified(twice, merged, status=1)["reason"]
    assert "spread" in verified(twice, unary(noise, "f32[4,8]"), status=1)["reason"]


def test_noise_hides_neither_moved_elements_nor_merged_outputs():
    noisy = "Add({}, RandomNormalLike(x, scale=0.01))"
    mirrored = "Slice(x, [-1], [-9], [1], [-1])"
    assert "at element" in verified(unary(noisy.format("x")), unary(noisy.format(mirrored)), status=1)["reason"]
    graph = "graph(x: f32[4,8]) {{ y = RandomNormalLike(x) return y, {} as z }}"
    apart = graph.format("Neg(RandomNormalLike(x))")
    verified(apart, graph.format("RandomNormalLike(x)"))
    assert "distance from 'y'" in verified(apart, graph.format("Identity(y)"), status=1)["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("verify model.rgt model.rgt --rtol -1", "--rtol takes a number"),
        ("verify model.rgt model.rgt --probes 0", "--probes takes 1 or more"),
        ("verify model.rgt model.rgt --outputs z", "no output is named 'z'"),
        ("verify model.rgt model.rgt --runtime tvm", "onnxruntime"),
        ("verify a.xml b.xml --runtime onnxruntime", "cannot run OpenVINO IR"),
        ("optimize model.rgt out.onnx --rtol 1", "--verify"),
    ],
)
def test_bad_usage(words, message):
    assert message in regraft(*words.split(), status=2).stderr


@pytest.mark.parametrize(("runtime", "second"), [("onnxruntime", "b.onnx"), ("openvino", "b.xml")])
def test_real_runtimes(runtime, second):
    report = verified(model("a.onnx", NET), model(second, NET), "--runtime", runtime)
    assert (report["runtime"], report["verdict"]) == (runtime, "agree")


STAND_IN = """
import os, types
GraphOptimizationLevel = types.SimpleNamespace(ORT_DISABLE_ALL=0)
class SessionOptions:
    def add_session_config_entry(self, *entry): pass
class InferenceSession:
    def __init__(self, path, *rest, **more): self.path = path
    def get_inputs(self): return [types.SimpleNamespace(name="x")]
    def get_overridable_initializers(self): return []
    def run(self, outputs, inputs):
        if self.path.endswith(os.environ["DIES"]) and inputs["x"].size == 0:
            os.kill(os.getpid(), 9)
        return [inputs["x"]]
"""


@pytest.mark.parametrize(("dying", "status", "words"), [("a.onnx", 0, "did not count"), ("b.onnx", 1, "result fails")])
def test_a_runtime_that_dies_is_reported(dying, status, words):
    Path("onnxruntime.py").write_text(STAND_IN)
    names = [model(name, unary("Abs(x)")) for name in ("a.onnx", "b.onnx")]
    result = subprocess.run(
        [BINARY, "verify", *names, "--runtime", "onnxruntime"],
        env={**os.environ, "PYTHONPATH": str(Path.cwd()), "DIES": dying},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == status
    assert words in result.stdout
    assert "onnxruntime died (Killed) (with x = f32[0,8]" in result.stdout


def test_from_python():
    first, second = (package.parse("opset 20\n" + unary(one)) for one in ("Abs(x)", "Relu(x)"))
    assert package.verify(first, first.to_bytes(), {"x": np.ones((1, 8), np.float32)}).probes == 1
    found = package.verify(first, second, dim={"N": 3})
    assert not found
    assert found.inputs["x"].shape == (3, 8)
    assert found.outputs["y"].absolute_error >= -found.inputs["x"].min()
    assert package.optimize(first, verify="onnxruntime")[1].verification.runtime == "onnxruntime"

    Path("wrong.rules").write_text("rule abs-is-relu match y = Abs(x) replace y = Relu(x)")
    with pytest.raises(package.VerificationError, match="abs-is-relu") as raised:
        package.optimize(first.to_bytes(), "out.onnx", plugins="wrong.rules", verify=True)
    assert raised.value.verification.culprit[:3] == (1, "abs-is-relu", "Abs 'y'")
    assert not Path("out.onnx").exists()
    assert package.convert(first, verify=True, feed={"x": np.ones((1, 8), np.float32)})[1].verification.probes == 1
