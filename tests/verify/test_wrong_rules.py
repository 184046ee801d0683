"""Each rule here is wrong on purpose. The check must catch it, and bisection must name it among sound patches."""

import re
from pathlib import Path

import pytest

from tests.command import regraft
from tests.verify.support import model

# The rule's match and replacement, the graph's inputs, and statements that compute y.
WRONG = {
    "swapped-gate": (
        "y = Add(Mul(Sigmoid(f), c), Mul(Sigmoid(i), Tanh(g))) "
        "replace y = Sum(Mul(Sigmoid(i), c), Mul(Sigmoid(f), Tanh(g)))",
        "xs: f32[T,2], c0: f32[2]",
        """y = Loop() {
             carry c0 -> c
             slice xs -> x
             kept = Mul(Sigmoid(Sin(x)), c)
             next c = Add(kept, Mul(Sigmoid(Cos(x)), Tanh(Add(x, c)))) -> y
           }""",
    ),
    "dropped-attribute": (
        "y = LeakyRelu(x, alpha=a) where a != 0.01 replace y = LeakyRelu(x)",
        "x: f32[N,4]",
        "y = LeakyRelu(x, alpha=0.02)",
    ),
    "branch-for-granted": (
        "y = If(p) { invariant x -> x then { return Exp(x) } else { return Sin(x) } } replace y = Sin(x)",
        "x: f32[N,4]",
        "p = Greater(ReduceSum(x, keepdims=0), f32{500})\n"
        "y = If(p) { invariant x -> x then { return Exp(x) } else { return Sin(x) } }",
    ),
    "dimension-baked-in": (
        "y = Reshape(x, Shape(z, **)) replace y = Reshape(x, [2, -1])",
        "x: f32[N,2,2], z: f32[N,4]",
        "y = Reshape(x, Shape(z))",
    ),
    "two-sizes-taken-for-one": (
        "y = Div(ReduceSum(x), Cast(Shape(z), to=f32)) replace y = ReduceMean(x)",
        "x: f32[N], z: f32[M]",
        "y = Div(ReduceSum(x), Cast(Shape(z), to=f32))",
    ),
    "dropped-epsilon": (
        "y = Sqrt(Add(Abs(x), e)) where is_constant(e) replace y = Sqrt(Abs(x))",
        "x: f32[2]",
        "y = Sqrt(Add(Abs(x), f32{1e-7}))",
    ),
    "dropped-ceiling": ("y = Clip(x, low, high) replace y = Relu(x)", "x: f32[N,8]", "y = Clip(x, f32{0}, f32{6})"),
    "nan-lost": ("y = Sub(x, x) replace y = Cast(IsInf(x), to=f32)", "x: f32[4]", "y = Sub(x, x)"),
    "edge-of-a-comparison": (
        "y = Greater(a, b) replace y = GreaterOrEqual(a, b)",
        "x: f32[4], n: i64",
        "y = Where(Greater(n, i64{1000}), Exp(x), x)",
    ),
    "sign-of-a-remainder": (
        "y = Mod(a, b, fmod=1) replace y = Mod(a, b)",
        "x: i32[8]",
        "y = Mod(x, i32{3}, fmod=1)",
    ),
    "narrow-integer": (
        "y = Cast(Cast(x, to=i8), to=i32) replace y = x",
        "x: i32[8]",
        "y = Cast(Cast(x, to=i8), to=i32)",
    ),
    "rounding-dropped": (
        "y = Cast(Cast(x, to=f16), to=f32) replace y = x",
        "x: f32[64]",
        "y = Cast(Cast(x, to=f16), to=f32)",
    ),
    "a-trip-for-granted": (
        "Loop(n) { carry a -> h invariant x -> x next h = Max(h, x) -> y } replace y = Max(a, x)",
        "x: f32[4], a: f32[4], n: i64",
        "y = Loop(n) { carry a -> h invariant x -> x next h = Max(h, x) -> y }",
    ),
    "never-empty": (
        "y = Slice(x, [0], [1], [0]) replace y = Gather(x, [0])",
        "x: f32[N,4]",
        "y = Slice(x, [0], [1], [0])",
    ),
    "mask-ignored": (
        "y = Mul(x, Cast(mask, to=f32)) replace y = x",
        "x: f32[B,S], mask: i64[B,S]",
        "y = Mul(x, Cast(mask, to=f32))",
    ),
    "default-frozen": (
        "y = Pow(x, p) replace y = Mul(x, x)",
        "x: f32[4], p: f32 = f32{2}",
        "y = Pow(x, p)",
    ),
}


def prepare(name, source="in.rgt"):
    rule, inputs, statements = WRONG[name]
    Path("wrong.rules").write_text(f"rule {name} match {rule}\n")
    noise = "Neg(Neg(Identity(Abs(Identity(w)))))"
    return model(source, f"graph({inputs}, w: f32[2]) {{\n before = {noise}\n {statements}\n return before, y }}")


def optimize_wrongly(source, output, *flags):
    return regraft("optimize", source, output, "--plugin", "wrong.rules", "--verify", *flags, status=1)


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_rule_is_caught_and_named(name):
    source = prepare(name)
    regraft("optimize", source, "sound.onnx", "--verify")
    result = optimize_wrongly(source, "out.onnx")
    assert f"rule '{name}' (plugin wrong.rules) at " in result.stderr
    assert not Path("out.onnx").exists()


def test_the_patch_is_the_first_bad_one_and_the_earlier_output_stays():
    source = prepare("dropped-attribute")
    Path("stages.json").write_text('{"stages": ["no-ops", "dropped-attribute"]}')
    Path("out.xml").write_text("earlier")
    result = optimize_wrongly(source, "out.xml", "--pipeline", "stages.json", "--save-inputs", "bad.npz")
    assert Path("out.xml").read_text() == "earlier"
    assert not Path("out.bin").exists()
    number = int(re.search(r"patch is number (\d+): .* at LeakyRelu 'y'", result.stderr)[1])
    assert number > 1
    for count, status in ((number - 1, 0), (number, 1)):
        flags = ["--plugin", "wrong.rules", "--pipeline", "stages.json", "--stop-after", count]
        regraft("optimize", source, "part.onnx", *flags)
        regraft("verify", source, "part.onnx", "bad.npz", status=status)
    assert "output y" in regraft("run", source, "bad.npz").stdout


@pytest.mark.parametrize(("runtime", "output"), [("onnxruntime", "out.onnx"), ("openvino", "out.xml")])
def test_a_real_runtime_catches_it_too(runtime, output):
    source = prepare("branch-for-granted", "in.onnx")
    result = optimize_wrongly(source, output, "--runtime", runtime, "--passes", "branch-for-granted")
    assert "rule 'branch-for-granted'" in result.stderr
    assert not Path(output).exists()


def test_half_precision_hides_no_wrong_rule_and_is_blamed_for_its_own_faults():
    assert "rule 'dropped-ceiling'" in optimize_wrongly(prepare("dropped-ceiling"), "out.onnx", "--fp16").stderr
    overflows = model("big.rgt", "graph(x: f32[2,64]) { return MatMul(Abs(x), f32[64,64]{30000}) as y }")
    assert "comes with --fp16" in regraft("optimize", overflows, "out.onnx", "--fp16", "--verify", status=1).stderr


def test_half_precision_that_was_not_asked_for_is_a_fault():
    Path("wrong.rules").write_text(
        "rule coarse match y = Tan(x) replace y = Cast(Cast(Div(Sin(x), Cos(x)), to=f16), to=f32)"
    )
    source = model("in.rgt", "graph(x: f32[N,8]) { return Tan(x) as y }")
    assert "rule 'coarse'" in optimize_wrongly(source, "out.onnx").stderr
