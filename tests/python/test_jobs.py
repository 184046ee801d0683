import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import regraft
from regraft import _core
from regraft._options import ConvertOptions, OptimizeOptions

from tests.benchmarks.models import loop
from tests.command import ROOT
from tests.command import regraft as command
from tests.python.support import assert_is, python

SCAN = ROOT / "examples/transposed_scan.onnx"
TWICE = "graph(x: f32[N,3]) { return Transpose(Transpose(Relu(x), perm=[1, 0]), perm=[1, 0]) as y }"


def test_every_kind_of_input_gives_the_command_lines_result(tmp_path):
    source = tmp_path / "in.onnx"
    onnx.save(loop(), source)
    table = command("optimize", source, tmp_path / "wanted.onnx").stdout
    wanted = (tmp_path / "wanted.onnx").read_bytes()

    model, report = regraft.optimize(source, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == wanted
    assert str(report).split("time")[0] == table.split("time")[0]
    assert report.before["Transpose"] > report.after.get("Transpose", 0)
    assert report.patches
    assert list(report.phases) == ["reading", "optimizing", "writing", "passes"]
    assert not regraft.load(model.to_bytes()).diff(regraft.load(wanted))
    assert regraft.optimize(source.read_bytes())[0] == wanted
    assert regraft.optimize(onnx.load(source))[0] == onnx.load_from_string(wanted)
    assert not regraft.optimize(regraft.load(source))[0].diff(model)


def test_the_input_is_left_alone_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = regraft.parse(TWICE)
    assert regraft.optimize(model)[1].after == {"Relu": 1}
    assert_is(model, TWICE)
    assert not list(tmp_path.iterdir())


def test_options_are_the_command_lines():
    for name, options in [("optimize", OptimizeOptions), ("convert", ConvertOptions)]:
        flags = set(re.findall(r"^ +(?:-\w, +)?--([\w-]+)", command(name, "--help").stdout, re.MULTILINE))
        listed = {key.replace("_", "-") for key in options.__annotations__}
        assert flags - {"help", "plugin"} == listed - {"format", "plugins"}


def test_options_take_effect(tmp_path, capfd):
    model = regraft.parse(TWICE)
    (tmp_path / "p.json").write_text('{"stages": []}')
    assert regraft.optimize(model, pipeline=tmp_path / "p.json")[1].after["Transpose"] == 2
    assert regraft.optimize(model, stop_after=0, fold_limit="1KB", assume=["N>=1"], skip=[])[1].stopped
    assert regraft.convert(SCAN, opset=21)[0].opsets[""] == 21
    regraft.optimize(model, trace=True)
    assert " at Transpose" in capfd.readouterr().err


def test_edits_take_dicts():
    model = regraft.parse("graph(x: f32[N,?], s: f32[2], p: bool) { return Where(p, x, s) as y }")
    values = {"s": np.array([0.1, -np.inf], np.float32), "p": False}
    result, _ = regraft.convert(
        model, input_shape={"x": [None, 2]}, dim={"N": 3}, input_value=values, rename={"y": "z"}
    )
    assert_is(result, "graph(x: f32[3,2]) { return Where(bool{false}, x, f32[2]{0.1, -inf}) as z }")


@pytest.mark.parametrize(
    ("kind", "value", "wanted"),
    [
        ("f32[?,?]", np.zeros((0, 2)), np.zeros((0, 2))),
        ("f32[?,?]", np.arange(6).reshape(2, 3).T, [[0, 3], [1, 4], [2, 5]]),
        ("string[?]", ["a, b", "", " [c]", b"d"], ["a, b", "", " [c]", "d"]),
        ("string[?]", np.array(['a", "b', "é"], object), ['a", "b', "é"]),
    ],
)
def test_an_input_value_arrives_as_it_was_given(kind, value, wanted):
    model = regraft.parse(f"graph(x: {kind}) {{ return Identity(x) as y }}")
    result = regraft.optimize(model, input_value={"x": value})[0].graph.outputs[0].array
    assert np.array_equal(result, wanted)


def test_sizes_alone_are_the_shape_of_the_only_input():
    assert regraft.convert(regraft.parse(TWICE), input_shape=[5, 3])[0].graph.inputs[0].shape == (5, 3)


def test_the_interpreter_may_end_while_daemon_threads_run_jobs():
    script = f"""
import regraft, threading
has_started = threading.Event()
rule = regraft.rule("Relu(x)", name="r")(lambda x: has_started.set())
def work():
    while True:
        regraft.optimize(regraft.parse("{TWICE}"), plugins=rule)
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
has_started.wait()"""
    assert not python("-c", script).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pases": "x"}, "unknown flag '--pases'; did you mean '--passes'"),
        ({"skip": "nonesuch"}, "unknown pass or rule 'nonesuch'"),
        ({"passes": []}, "passes is empty"),
        ({"fold_limit": 1e6}, "'1000000.0' is not a size"),
        ({"input_value": {"x": ['a"']}}, "give a NumPy array"),
        ({"format": "pb"}, "the extension names the format"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(regraft.UsageError, match=message):
        regraft.optimize(SCAN, **options)


def test_bad_models(tmp_path):
    with pytest.raises(regraft.Error) as raised:
        regraft.optimize(tmp_path / "absent.onnx")
    assert f"regraft: {raised.value}\n" == command("optimize", tmp_path / "absent.onnx", "o.onnx", status=1).stderr
    for broken in [b"", b"junk", SCAN.read_bytes()[:100]]:
        with pytest.raises(regraft.Error):
            regraft.optimize(broken)
    with pytest.raises(TypeError, match="not int"):
        regraft.optimize(3)


def test_external_data_needs_a_path(tmp_path):
    onnx.save(loop(), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    with pytest.raises(regraft.Error, match="external data, which only its path"):
        regraft.optimize((tmp_path / "m.onnx").read_bytes())
    whole = regraft.load(tmp_path / "m.onnx").to_onnx()
    onnx.checker.check_model(whole)
    assert not any(tensor.external_data for tensor in whole.graph.initializer)


def test_functions_of_a_loaded_model_are_inlined():
    proto = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "my": 1]>
        g (float[2] x) => (float[2] y) { y = my.F(x) }
        <domain: "my", opset_import: ["": 18]> F (a) => (b) { b = Relu(a) }""")
    assert regraft.convert(regraft.load(proto), inline_functions=True)[1].after == {"Relu": 1}


def test_threads_optimize_at_once():
    meeting = threading.Barrier(3, timeout=60)

    @regraft.graph_pass()
    def meet(graph, patch):
        meeting.wait()

    model = regraft.load(SCAN)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: regraft.optimize(model, plugins=meet)[0].to_bytes(), range(3)))
    assert results == [regraft.optimize(model)[0].to_bytes()] * 3


@pytest.mark.parametrize("moment", ["optimizing", "after the last callback"])
def test_ctrl_c_ends_a_job_and_writes_nothing(tmp_path, moment):
    # Two rules that undo each other in C++ would run until the driver gives up. The timer needs the GIL.
    rules = "rule a match y = Sin(x) replace y = Cos(x) rule b match y = Cos(x) replace y = Sin(x)"
    chain = "".join(f"x{k + 1} = Sin(x{k}) " for k in range(20_000))
    model = regraft.parse(f"graph(x0: f32) {{ {chain} return x20000 }}")
    timer = threading.Timer(0.01, signal.raise_signal, [signal.SIGINT])

    @regraft.graph_pass()
    def press(graph, patch):
        timer.start() if moment == "optimizing" else signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        regraft.optimize(model, tmp_path / "out.rgt", plugins=[press, regraft.RuleText("swap", rules)])
    assert not list(tmp_path.iterdir())


def test_neither_numpy_nor_onnx_is_imported():
    script = f"""
import sys, regraft
rule = regraft.rule("y = Relu(x)", where=lambda x: x.dtype == "f32", name="r")(lambda x: regraft.op.Max(x, 0))
regraft.optimize(regraft.parse("{TWICE}"), plugins=rule)[0].to_bytes()
assert not {{"numpy", "onnx"}} & set(sys.modules)"""
    python("-c", script)


@pytest.mark.parametrize("order", ["regraft, onnx, onnxruntime, openvino", "openvino, onnxruntime, onnx, regraft"])
def test_it_lives_beside_the_runtimes(order):
    script = f"""
import {order}
model = regraft.optimize(regraft.parse("{TWICE}").to_onnx())[0]
onnx.checker.check_model(model, full_check=True)
onnxruntime.InferenceSession(model.SerializeToString())
openvino.Core().read_model(model.SerializeToString())"""
    python("-c", script)


def test_the_stubs_list_what_exists():
    stubs = (ROOT / "apps/python/regraft/_core.pyi").read_text()
    for block in re.split(r"^class ", stubs, flags=re.MULTILINE)[1:]:
        native = getattr(_core, block.split(":")[0])
        listed = set(re.findall(r"^    (?:def )?([a-z]\w*)(?:\(|: str$)", block, re.MULTILINE))
        assert listed == {name for name in vars(native) if not name.startswith("_")}
    functions = {name for name, item in vars(_core).items() if callable(item) and not isinstance(item, type)}
    assert functions == set(re.findall(r"^def (\w+)", stubs, re.MULTILINE))


def test_element_types_compare_with_names_and_dtypes():
    half = regraft.ElementType(np.float16)
    assert half == "f16" == regraft.ElementType(onnx.TensorProto.FLOAT16)
    assert half != np.dtype("float32")
    assert (half.bits, half.is_float, np.zeros(1, half).dtype) == (16, True, np.float16)
    with pytest.raises(ValueError, match="'float' is not an element type"):
        assert half == "float"
