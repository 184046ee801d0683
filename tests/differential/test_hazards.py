import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.builder import Builder
from tests.command import regraft
from tests.differential.support import check_optimize, compare_runs, count_ops, save

CASE = re.compile(r"^=== ([^\n]*) @ ([\d ]+)\n(.*?)(?=^===|\Z)", re.MULTILINE | re.DOTALL)
CASES = [
    pytest.param(text, int(opset), id=f"{title} @ {opset}")
    for title, opsets, text in CASE.findall(Path(__file__).with_name("hazards.onnxtxt").read_text())
    for opset in opsets.split()
]


def parse(text, opset):
    domains = [domain for domain in ("ai.onnx.ml", "com.microsoft", "local") if f"{domain}." in text]
    imports = "".join(f', "{domain}" : 1' for domain in domains)
    version = max(8 if "local" in domains else 4, helper.find_min_ir_version_for([helper.make_opsetid("", opset)]))
    return onnx.parser.parse_model(f'<ir_version: {version}, opset_import: ["" : {opset}{imports}]>\n{text}')


def dense_layer(width=64):
    graph = Builder()
    weights = np.random.default_rng(0).standard_normal((width, width), np.float32)
    product = graph.op("MatMul", graph.op("Identity", graph.input(("N", width))), graph.op("Transpose", weights))
    graph.output(graph.op("Add", product, weights[0]), ("N", width))
    return graph


@pytest.mark.parametrize(("text", "opset"), CASES)
def test_hazard(text, opset, tmp_path):
    path = save(parse(text, opset), tmp_path)
    result = check_optimize(path)
    if "local." in text:
        regraft("optimize", path, tmp_path / "kept.onnx", "--keep-functions")
        assert onnx.load(tmp_path / "kept.onnx").functions == onnx.load(path).functions
        assert not result.functions
        assert [item.domain for item in result.opset_import] == [""]
        regraft("optimize", path, tmp_path / "flat.onnx", "--inline-functions")
        assert compare_runs(path, tmp_path / "flat.onnx") > 0
        assert count_ops(onnx.load(tmp_path / "flat.onnx"), "LeakyRelu") == 4


@pytest.mark.parametrize("opset", range(7, 28))
def test_every_opset_is_optimized(opset, tmp_path):
    model = dense_layer().model(opset)
    model.ir_version = max(4, model.ir_version)
    assert [node.op_type for node in check_optimize(save(model, tmp_path)).graph.node] == ["Gemm"]


def test_ir_3_initializers_are_constants(tmp_path):
    model = dense_layer().model(8)
    model.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in model.graph.initializer
    )
    assert model.ir_version == 3
    assert count_ops(check_optimize(save(model, tmp_path)), "Transpose") == 0


def test_metadata_survives(tmp_path):
    graph = dense_layer()
    graph.output(graph.op("Tanh", graph.graph.output[0].name, name="last", doc_string="node doc"), ("N", 64))
    model = graph.model(21)
    model.MergeFrom(
        onnx.ModelProto(producer_name="p", producer_version="1", domain="d", model_version=7, doc_string="é")
    )
    model.graph.doc_string = model.graph.input[0].doc_string = model.graph.output[0].doc_string = "doc"
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    for holder in (model, model.graph, model.graph.node[-1]):
        holder.metadata_props.add(key="key", value="value")
    result = check_optimize(save(model, tmp_path))
    assert result.graph.metadata_props == model.graph.metadata_props
    assert result.graph.node[-1] == model.graph.node[-1]


@pytest.mark.parametrize("element", [TensorProto.INT8, TensorProto.INT4, TensorProto.UINT4])
def test_quantized_weights_stay_quantized(element, tmp_path):
    graph = Builder()
    weights = (np.arange(15).reshape(3, 5) % 7).astype(helper.tensor_dtype_to_np_dtype(element))
    dequantized = graph.op("DequantizeLinear", weights, np.array(0.5, np.float32))
    graph.output(graph.op("MatMul", graph.input(("N", 3)), dequantized), ("N", 5))
    result = check_optimize(save(graph.model(21), tmp_path))
    assert element in [tensor.data_type for tensor in result.graph.initializer]


def test_a_fold_does_not_balloon_the_model(tmp_path):
    graph = Builder()
    large = graph.op("Expand", np.arange(1000, dtype=np.float32), [2000, 1000])
    graph.output(graph.op("ReduceMax", graph.op("Mul", large, graph.input(())), keepdims=0), ())
    assert check_optimize(save(graph.model(), tmp_path)).ByteSize() < 10_000


def test_a_sparse_initializer(tmp_path):
    graph = Builder()
    values, indices = numpy_helper.from_array(np.float32([1, 2]), "w"), numpy_helper.from_array(np.int64([0, 3]))
    weights = graph.op("Constant", sparse_value=helper.make_sparse_tensor(values, indices, [2, 2]))
    graph.output(graph.op("MatMul", graph.input(("N", 2)), weights), ("N", 2))
    check_optimize(save(graph.model(), tmp_path))


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(one_file, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(dense_layer(256).model(), path, save_as_external_data=True, all_tensors_to_one_file=one_file)
    assert count_ops(check_optimize(path), "Transpose") == 0


@pytest.mark.parametrize("external", [False, True])
def test_the_output_may_be_the_input(external, tmp_path):
    original, path = save(dense_layer(256).model(), tmp_path), tmp_path / "edited.onnx"
    onnx.save(onnx.load(original), path, save_as_external_data=external, location="edited.onnx.data")
    for _ in range(2):
        regraft("optimize", path, path)
        assert compare_runs(original, path) > 0


def test_sparse_weights_are_merged_only_where_equal(tmp_path):
    graph = Builder()
    value = graph.input(("N", 512))
    for place in (5, 6, 7, 6, 5, 7):
        value = graph.op("Tanh", graph.op("Add", value, np.eye(1, 512, place, np.float32)))
    graph.output(value, ("N", 512))
    assert len(check_optimize(save(graph.model(), tmp_path)).graph.initializer) == 3


def test_a_signed_zero_point_stays_outside_a_body(tmp_path):
    (tmp_path / "model.rgt").write_text("""opset 13
    graph(xs: i8[T,4], h0: i8[4]) {
      y = Loop() {
        carry h0 -> h
        slice xs -> x
        sum = Add(DequantizeLinear(h, f32{0.5}, i8{3}), DequantizeLinear(x, f32{0.5}, i8{3}))
        next h = QuantizeLinear(Mul(sum, sum), f32{0.5}, i8{3}) -> y
      }
      return DequantizeLinear(y, f32{2}, i8{3}) as z: f32[4]
    }""")
    regraft("convert", tmp_path / "model.rgt", tmp_path / "model.onnx")
    result = check_optimize(tmp_path / "model.onnx")
    (scan,) = (node for node in result.graph.node if node.op_type == "Scan")
    assert [tensor.data_type for tensor in result.graph.initializer].count(onnx.TensorProto.INT8) == 1
    assert all(
        tensor.data_type != onnx.TensorProto.INT8 for tensor in helper.get_node_attr_value(scan, "body").initializer
    )
