"""The .xml and the .bin: what is kept, and what is refused."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import openvino as ov
import openvino.opset13 as ops
import pytest

from tests.command import regraft
from tests.differential.support import assert_same
from tests.openvino.support import check_ir, floats, layers, outputs_of, parameter, save, weights

# As the old Model Optimizer wrote: version 10, layers out of order, and port ids that are not positions.
OLD = """<net name="old" version="10">
<layers>
  <layer id="9" name="scan/sink_port_0" type="Result" version="opset1"><input><port id="0"/></input></layer>
  <layer id="4" name="xs" type="Parameter" version="opset1"><data element_type="f32" shape="3,2"/>
    <output><port id="0" precision="FP32"/></output></layer>
  <layer id="2" name="seed" type="Const" version="opset1"><data element_type="f32" shape="1,2" offset="1" size="8"/>
    <output><port id="1" precision="FP32"/></output></layer>
  <layer id="3" name="dropped" type="Unheard" version="mine"><input><port id="0"/></input></layer>
  <layer id="7" name="scan" type="TensorIterator" version="opset1">
    <input><port id="0"/><port id="1"/></input>
    <output><port id="5" precision="FP32"/><port id="3" precision="FP32"/></output>
    <port_map>
      <output external_port_id="8" internal_layer_id="11" axis="0" start="-1" end="0" stride="-1"/>
      <input external_port_id="1" internal_layer_id="20"/>
      <input external_port_id="0" internal_layer_id="10" axis="0"/>
      <output external_port_id="6" internal_layer_id="11"/>
    </port_map>
    <back_edges><edge from-layer="11" to-layer="20"/></back_edges>
    <body>
      <layers>
        <layer id="11" name="next" type="Result" version="opset1"><input><port id="0"/></input></layer>
        <layer id="20" name="h" type="Parameter" version="opset1"><data element_type="f32" shape="1,2"/>
          <output><port id="0" precision="FP32"/></output></layer>
        <layer id="10" name="x" type="Parameter" version="opset1"><data element_type="f32" shape="1,2"/>
          <output><port id="0" precision="FP32"/></output></layer>
        <layer id="1" name="difference" type="Subtract" version="opset1"><input><port id="7"/><port id="4"/></input>
          <output><port id="0" precision="FP32"/></output></layer>
      </layers>
      <edges>
        <edge from-layer="20" from-port="0" to-layer="1" to-port="4"/>
        <edge from-layer="10" from-port="0" to-layer="1" to-port="7"/>
        <edge from-layer="1" from-port="0" to-layer="11" to-port="0"/>
      </edges>
    </body>
  </layer>
</layers>
<edges>
  <edge from-layer="4" from-port="0" to-layer="7" to-port="0"/>
  <edge from-layer="4" from-port="0" to-layer="3" to-port="0"/>
  <edge from-layer="2" from-port="1" to-layer="7" to-port="1"/>
  <edge from-layer="7" from-port="3" to-layer="9" to-port="0"/>
</edges>
<meta_data><MO_version value="2021.1"/></meta_data>
</net>"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.xml").write_text(OLD)
    Path("old.bin").write_bytes(b"\0" + np.array([1, 2], np.float32).tobytes())
    return tmp_path


def test_version_10_with_irregular_ids(folder):
    assert "dropped" not in regraft("dump", "old.xml").stdout
    (folder / "old.xml").write_text(OLD.replace('type="Unheard" version="mine"', 'type="Exp" version="opset1"'))
    net = check_ir(folder / "old.xml", [{"xs": floats(3, 2)}])
    assert net.find("meta_data/MO_version").get("value") == "2021.1"
    assert [item.name for item in onnx.load("convert.onnx").graph.output] == ["scan.1"]
    assert ov.Core().read_model("convert.xml").output().names == ov.Core().read_model("old.xml").output().names


FAULTS = {
    "</net>": ("", "not well-formed XML"),
    'version="10"': ('version="7"', "IR version 7"),
    'offset="1"': ('offset="2"', "Const 'seed': its data ends at byte 10, but old.bin has only 9"),
    'size="8"': ('size="4"', "Const 'seed': its type and shape take 8 bytes"),
    'shape="1,2" offset': ('shape="1,?" offset', "Const 'seed': its shape must be fixed"),
    '"f32" shape="3,2"': ('"f31" shape="3,2"', "Parameter 'xs': 'f31' is not an element type"),
    'shape="3,2"': ('shape="3,two"', "Parameter 'xs': a size must be an integer"),
    '<layer id="2"': ('<layer id="4"', "Const 'seed': its id, 4, is also that of 'xs'"),
    'from-layer="2"': ('from-layer="66"', "TensorIterator 'scan': an edge joins it to layer 66"),
    'from-port="3"': ('from-port="4"', "TensorIterator 'scan': an edge joins its output port 4"),
    'to-layer="7" to-port="1"': ('to-layer="7" to-port="0"', "TensorIterator 'scan': two edges lead to its port 0"),
    '<edge from-layer="2" from-port="1" to-layer="7" to-port="1"/>': ("", "'scan': no edge leads to its port 1"),
    'from-layer="20"': ('from-layer="1"', "TensorIterator 'scan': Subtract 'difference': it is part of a cycle"),
    'internal_layer_id="20"': ('internal_layer_id="1"', "'scan': <port_map> names layer 1, which is not a Parameter"),
    'internal_layer_id="10"': ('internal_layer_id="20"', "'scan': its port map feeds Parameter 'h' twice"),
    '<input external_port_id="1" internal_layer_id="20"/>': ("", "'scan': its port map does not feed Parameter 'h'"),
    'external_port_id="1"': ('external_port_id="2"', "'scan': its port map names input 2"),
    'external_port_id="6"': ('external_port_id="8"', "'scan': it has 2 outputs, but <port_map> gives 1"),
    '"10" axis="0"': ('"10" axis="2"', "'scan': its port map slices Parameter 'x' on axis 2"),
    '"11" axis="0"': ('"11" axis="2"', "'scan': its port map joins a Result of rank 2 on axis 2"),
    'stride="-1"': ('stride="0"', "'scan': its port map has stride 0"),
    '<edge from-layer="11" to': (
        '<edge from-layer="10" to',
        "'scan': <back_edges> names layer 10, which is not a Result",
    ),
}


@pytest.mark.parametrize("sound", FAULTS)
def test_a_fault_is_named(sound, folder):
    broken, message = FAULTS[sound]
    assert sound in OLD
    Path("old.xml").write_text(OLD.replace(sound, broken, 1))
    error = regraft("convert", "old.xml", "out.xml", status=1).stderr
    assert "old.xml" in error
    assert message in error
    assert {path.name for path in folder.iterdir()} == {"old.xml", "old.bin"}


def test_a_missing_bin_is_named():
    Path("old.bin").unlink()
    assert (
        "Const 'seed': cannot read its external data: old.bin: No such file"
        in regraft("dump", "old.xml", status=1).stderr
    )


def test_the_pair_appears_together_or_not_at_all():
    Path("out.xml").write_text("before")
    Path("out.bin").mkdir()
    assert "out.bin" in regraft("convert", "old.xml", "out.xml", status=1).stderr
    assert Path("out.xml").read_text() == "before"


def test_bytes_repeat_and_the_output_may_be_the_input():
    regraft("optimize", "old.xml", "a.xml")
    regraft("optimize", "old.xml", "old.xml")
    for suffix in ("xml", "bin"):
        assert Path(f"a.{suffix}").read_bytes() == Path(f"old.{suffix}").read_bytes()


def test_the_weights_of_an_onnx_source_are_not_overwritten():
    regraft("convert", "old.xml", "m.onnx")
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="m.bin", size_threshold=0)
    before = Path("m.bin").read_bytes()
    assert "would overwrite m.bin" in regraft("convert", "m.onnx", "m.xml", status=1).stderr
    assert Path("m.bin").read_bytes() == before


def test_names_ranges_and_runtime_info_are_kept(folder):
    x = parameter("x", [ov.Dimension(2, 8), -1, ov.Dimension(3, -1)])
    x.output(0).set_names({"x", "a,b", '<&"é>'})
    x.set_layout(ov.Layout("NCW"))
    inner = ops.exp(x, name="my layer")
    inner.output(0).set_names({"inner", "inner:0"})
    inner.rt_info["precise_0"] = ""
    result = ops.result(ops.negative(inner))
    result.output(0).set_names({"y", "y:0"})
    model = ov.Model([result, ops.result(x)], [x], "a & b")
    model.set_rt_info("cat <dog>", ["labels", "all of them"])
    ov.save_model(model, "m.xml")
    check_ir(folder / "m.xml", [{"x": floats(2, 1, 3)}])

    before = ov.Core().read_model("m.xml")
    marks = [mark for op in before.get_ops() if op.friendly_name == "my layer" for mark in op.rt_info]
    assert marks
    for path in ("convert.xml", "optimize.xml"):
        after = ov.Core().read_model(path)
        assert after.friendly_name == "a & b"
        assert after.input().names == before.input().names
        assert after.output(0).names == before.output(0).names
        assert after.input().partial_shape == x.partial_shape
        assert after.get_parameters()[0].layout == ov.Layout("NCW")
        assert after.get_rt_info(["labels", "all of them"]).astype(str) == "cat <dog>"
        (layer,) = (op for op in after.get_ops() if op.friendly_name == "my layer")
        assert layer.output(0).names == {"inner", "inner:0"}
        assert list(layer.rt_info) == marks


def test_outputs_that_share_a_value_keep_their_names(folder):
    Path("m.rgt").write_text("""graph(`a,<b>`: f32[N]) {
      y = Neg(`a,<b>`)
      return y as first, y as `"second"`, `a,<b>` as same, f32[1]{3} as fixed
    }""")
    regraft("convert", "m.rgt", "m.xml")
    x = floats(2)
    assert_same(outputs_of(folder / "m.xml", [{"a,<b>": x}]), [[-x, -x, x, np.array([3], np.float32)]])
    names = ["first", '"second"', "same", "fixed"]
    assert all(name in output.names for name, output in zip(names, ov.Core().read_model("m.xml").outputs, strict=True))
    regraft("convert", "m.xml", "m.onnx")
    graph = onnx.load("m.onnx").graph
    assert [item.name for item in (*graph.input, *graph.output)] == ["a,<b>", *names]


TYPES = (
    "boolean bf16 f16 f32 f64 i4 i8 i16 i32 i64 u1 u2 u3 u4 u6 u8 u16 u32 u64 nf4 f4e2m1 f8e4m3 f8e5m2 f8e8m0 string"
)


@pytest.mark.parametrize("name", TYPES.split())
def test_element_types(name, folder):
    if name == "string":
        constant = ops.constant(np.array([["", "a", "é b"], ["<", "long " * 9, "z"]]))
    else:
        tensor = ov.Tensor(getattr(ov.Type, name), [3, 8])
        data = tensor.data.reshape(-1).view(np.uint8)
        data[:] = np.arange(data.size) % (2 if name == "boolean" else 61)
        constant = ops.constant(tensor)
    x = parameter("x", [2], constant.get_element_type())
    save(folder / "m.xml", [constant, x], [x])
    regraft("optimize", "m.xml", "out.xml")
    assert Path("out.bin").read_bytes() == Path("m.bin").read_bytes()
    types = [
        [(item.element_type, item.shape) for item in ov.Core().read_model(path).outputs]
        for path in ("m.xml", "out.xml")
    ]
    assert types[0] == types[1]


def test_equal_constants_are_stored_once():
    Path("m.rgt").write_text("""graph(x: f32[4], n: i64) {
      y = Loop(n) { carry Add(x, f32[4]{1, 2, 3, 4}) -> h  next h = Mul(h, f32[4]{1, 2, 3, 4}) -> y }
      return Add(y, f32[1,4]{1, 2, 3, 4}) as z
    }""")
    regraft("convert", "m.rgt", "m.xml")
    assert Path("m.bin").read_bytes().count(np.array([1, 2, 3, 4], np.float32).tobytes()) == 1


def test_an_unknown_layer_passes_through_with_its_shapes(folder):
    x = parameter("x", [2, 3])
    text = save(folder / "m.xml", [ops.shape_of(ops.elu(x, 0.5)), ops.elu(x, 2)], [x]).read_text()
    Path("m.xml").write_text(
        text.replace('"Elu" version="opset1"', '"Mine" version="extension"').replace("alpha", "version")
    )
    regraft("optimize", "m.xml", "out.xml")
    net = ElementTree.parse("out.xml").getroot()
    assert not layers(net, "ShapeOf")
    layer = layers(net, "Mine")[-1]
    assert (layer.get("version"), layer.find("data").attrib) == ("extension", {"version": "2"})
    assert [dim.text for dim in layer.findall("output/port/dim")] == ["2", "3"]
    assert "Mine" in regraft("convert", "m.xml", "out.onnx", status=1).stderr


def test_state_lasts_between_inferences(folder):
    x = parameter("x", [1, 2])
    state = ops.read_value(weights(1, 2), "total")
    source = save(folder / "m.xml", [ops.multiply(state, x)], [x], [ops.assign(ops.add(state, x), "total")])
    net = check_ir(source, [{"x": floats(1, 2)}] * 3, to_onnx=False)
    assert len(layers(net, "ReadValue", "Assign")) == 2


def test_an_input_with_a_default_becomes_that_constant(folder):
    Path("m.rgt").write_text("graph(x: f32[2], b: f32[2] = f32[2]{1, 2}) { return Add(x, Neg(b)) as y }")
    regraft("optimize", "m.rgt", "m.xml")
    net = ElementTree.parse("m.xml").getroot()
    assert [layer.get("type") for layer in net.iter("layer")] == ["Parameter", "Const", "Add", "Result"]
    assert_same(outputs_of(folder / "m.xml", [{"x": np.zeros(2, np.float32)}]), [[np.array([-1, -2], np.float32)]])


def test_a_golden_case_refreshes_its_file():
    Path("a.golden").write_text("=== files\npasses: ports\ninput: old.xml\n--- expect new.xml\n")
    assert "new.xml" in regraft("test", "a.golden", status=1).stdout
    assert regraft("test", "a.golden", "--update").stdout.endswith("1 updated\n")
    assert regraft("test", "a.golden").stdout == "1 passed, 0 failed\n"
    shutil.copy("old.bin", "new.bin")
    assert "differs" in regraft("test", "a.golden", status=1).stdout
