"""Single ops against ONNX Runtime: as `run` computes them, in floats and with vector code, and as folding does."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
import regraft
from onnx import helper, numpy_helper

from tests.differential.support import Failure, assert_same, run, save

RANDOM = np.random.default_rng(0)
ML = "ai.onnx.ml"


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def texts(*values):
    return np.array(values, object)


def levels(dtype, *shape):
    """Signed weights keep to 7 bits, as ONNX Runtime saturates sums of pairs on some processors."""
    return RANDOM.integers(*((0, 256) if dtype == np.uint8 else (-64, 64)), shape).astype(dtype)


@dataclass
class Case:
    op: str
    operands: list
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    opset: int = 23
    domain: str = ""
    folds: bool = True

    def feed(self):
        return {f"x{k}": np.asarray(value) for k, value in enumerate(self.operands) if value is not None}

    def model(self, *, constant):
        feed = self.feed()
        operands = [f"x{k}" if f"x{k}" in feed else "" for k in range(len(self.operands))]
        outputs = [f"y{k}" for k in range(self.outputs)]
        node = helper.make_node(self.op, operands, outputs, domain=self.domain, **self.attributes)
        graph = helper.make_graph([node], "case", [], [onnx.ValueInfoProto(name=name) for name in outputs])
        for name, value in feed.items():
            element = helper.np_dtype_to_tensor_dtype(value.dtype)
            if constant:
                graph.initializer.append(numpy_helper.from_array(value, name))
            else:
                graph.input.append(helper.make_tensor_value_info(name, element, value.shape))
        return helper.make_model(graph, opset_imports=[helper.make_opsetid(self.domain, self.opset)], ir_version=11)


def case(op, *operands, outputs=1, opset=23, domain="", folds=True, **attributes):
    return Case(op, list(operands), attributes, outputs, opset, domain, folds)


def windows():
    x = floats(2, 6, 23, 41)
    yield case("Conv", x, floats(4, 6, 1, 1), floats(4))
    yield case("Conv", x, floats(4, 6, 1, 1), strides=[2, 2])
    yield case("Conv", x, floats(4, 3, 3, 5), floats(4), group=2, pads=[1, 2, 0, 3], dilations=[2, 1])
    yield case("Conv", x, floats(12, 1, 5, 5), group=6, auto_pad="SAME_UPPER", strides=[2, 3])
    yield case("Conv", floats(1, 8, 900, 1), floats(3, 8, 3, 1), pads=[4, 0, 0, 0], dilations=[2, 1])
    yield case("Conv", floats(1, 2, 5, 6, 7), floats(3, 2, 2, 3, 2), pads=[1, 0, 2, 0, 1, 1], strides=[2, 1, 2])
    yield case("ConvTranspose", x, floats(6, 2, 3, 4), floats(4), group=2, strides=[2, 3], pads=[1, 0, 2, 1])
    yield case("ConvTranspose", floats(1, 40, 999), floats(40, 3, 8), strides=[4], output_padding=[1], dilations=[2])
    yield case("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    yield case("MaxPool", floats(1, 2, 70, 70).round(), kernel_shape=[2, 3], dilations=[2, 1], outputs=2)
    yield case("MaxPool", levels(np.int8, 1, 2, 9), kernel_shape=[2])
    yield case("AveragePool", x, kernel_shape=[3, 2], pads=[1, 1, 2, 0])
    yield case("AveragePool", x, kernel_shape=[3, 4], strides=[3, 3], pads=[1] * 4, count_include_pad=1, ceil_mode=1)
    yield case("LpPool", x, kernel_shape=[2, 2], p=3)
    yield from (case(f"Global{kind}Pool", x, opset=21) for kind in ("Max", "Average", "Lp"))
    offsets, mask = floats(2, 24, 4, 8), floats(2, 12, 4, 8)
    settings = {"group": 2, "offset_group": 2, "pads": [1, 0, 1, 1], "strides": [2, 1]}
    yield case("DeformConv", floats(2, 4, 7, 8), floats(6, 2, 3, 2), offsets, floats(6), mask, **settings)


def sampling():
    x = floats(2, 3, 9, 11)
    regions = f32([0.5, 1, 12.3, 9], [-4, -3, 3.2, 30], [5, 5, 5.2, 5.1])
    for mode in ("half_pixel", "output_half_pixel"):
        settings = {"output_height": 2, "output_width": 3, "opset": 21, "coordinate_transformation_mode": mode}
        yield case("RoiAlign", x, regions, i64(1, 0, 1), spatial_scale=0.5, **settings)
        yield case("RoiAlign", x, regions, i64(1, 0, 1), sampling_ratio=2, mode="max", folds=False, **settings)
    yield case("MaxRoiPool", x, np.hstack([f32([1], [0], [1]), regions]), pooled_shape=[2, 3], opset=21)
    yield case("AffineGrid", floats(2, 2, 3), i64(2, 1, 4, 5))
    yield case("AffineGrid", floats(1, 3, 4), i64(1, 1, 2, 4, 5), align_corners=1)
    yield from (case("Resize", x, None, f32(1, 1, 2, 3), mode=mode) for mode in ("nearest", "linear", "cubic"))
    yield from (case("DFT", floats(2, length, 2), None, np.int64(1)) for length in (1, 7, 60, 64))
    yield case("STFT", floats(1, 90, 1), np.int64(7), floats(30))
    yield case("MelWeightMatrix", np.int64(8), np.int64(64), np.int64(8192), np.float32(0), np.float32(4096))


def products():
    yield case("MatMul", floats(2, 1, 5, 40), floats(3, 40, 33))
    yield case("MatMul", floats(3, 1, 40), floats(1, 40, 50))
    yield case("Gemm", floats(40, 3), floats(50, 40), floats(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0)
    yield case("MatMulInteger", levels(np.uint8, 2, 5, 700), levels(np.int8, 700, 9), np.uint8(3), levels(np.int8, 9))
    yield case("MatMulInteger", np.full((4, 1001), 255, np.uint8), np.full((1001, 4), 255, np.uint8))
    yield case("ConvInteger", levels(np.uint8, 1, 40, 6, 6), levels(np.uint8, 3, 40, 3, 3), np.uint8(7), pads=[1] * 4)
    x, weights = (levels(np.uint8, 1, 4, 5, 5), np.float32(0.02), np.uint8(120)), levels(np.int8, 2, 2, 3, 3)
    result = (np.float32(0.11), np.uint8(99), np.array([50, -900], np.int32))
    yield case("QLinearConv", *x, weights, f32(0.013, 0.007), np.zeros(2, np.int8), *result, group=2)
    yield case("Einsum", floats(2, 5, 3, 4), floats(2, 6, 3, 4), equation="bqhd,bkhd->bhqk")
    yield case("Einsum", floats(3, 3, 2), floats(2, 4), floats(4, 5, 6), equation="iij,jk,klm->li")
    yield case("Einsum", floats(2, 1, 3), floats(1, 4, 3), equation="...i,...i")
    yield case("Einsum", floats(2, 3, 4), equation="ijk->ki")


def layers():
    x = floats(2, 6, 5, 40)
    yield case("BatchNormalization", x, floats(6), floats(6), floats(6), floats(6) ** 2)
    yield case("InstanceNormalization", x, floats(6), floats(6))
    yield case("GroupNormalization", x, floats(6), floats(6), num_groups=3)
    yield case("LayerNormalization", x + 30, floats(5, 40), floats(5, 40), axis=2, outputs=3)
    yield case("RMSNormalization", x, floats(40))
    yield case("LRN", x, size=3, alpha=0.5)
    yield from (case(op, x * 30, axis=axis) for op in ("Softmax", "LogSoftmax") for axis in (1, -1))
    for op in ("Sum", "Mean", "L1", "L2", "Max", "Min"):
        yield case(f"Reduce{op}", x, i64(1, 3))
    yield case("Where", x[:, :1] > 0, x[0, :, :1], x[..., :1])
    yield case("Sub", x[:, :, :1], x[0, :1, :, :1])
    yield from (case("Pow", x, np.float32(power)) for power in (2, 3, 4))
    yield case("QuantizeLinear", x * 300, floats(6) ** 2 + 1, levels(np.int8, 6))
    yield case(
        "DequantizeLinear",
        levels(np.int8, 2, 7, 3),
        floats(2, 3, 3),
        levels(np.int8, 2, 3, 3),
        block_size=3,
        folds=False,
    )
    yield case("DynamicQuantizeLinear", x, outputs=3)


def curves():
    x = np.concatenate([floats(1100) * 5, f32(0, 1e-20, -100, 80, np.nan)])
    for op in ("Cos", "Elu", "Erf", "Gelu", "Mish", "Sigmoid", "Sin", "Softplus", "Tanh"):
        yield case(op, x)
    yield case("Gelu", x, approximate="tanh")
    yield from (case(op, f32(np.inf, -np.inf, np.nan, 0, 1, -1, 2, 3, 4)) for op in ("Exp", "Log", "Sigmoid", "Tanh"))
    yield case(
        "BitShift", np.array([-8, 5, -8, 5], np.int8), np.array([1, 1, 9, -1], np.int8), direction="RIGHT", opset=28
    )


def recurrences():
    x, lengths = floats(5, 3, 4), np.array([5, 2, 4], np.int32)
    for op, gates, outputs, more, settings in [
        ("RNN", 1, 2, [], {"clip": 0.5}),
        ("GRU", 3, 2, [], {}),
        ("GRU", 3, 2, [], {"linear_before_reset": 1}),
        ("LSTM", 4, 3, [], {"input_forget": 1}),
        ("LSTM", 4, 3, [floats(2, 3, 9), floats(2, 27)], {}),
    ]:
        weights = [floats(2, gates * 9, 4), floats(2, gates * 9, 9) / 3, floats(2, gates * 18)]
        settings |= {"hidden_size": 9, "direction": "bidirectional"}
        yield case(op, x, *weights, lengths, floats(2, 3, 9), *more, outputs=outputs, **settings)
    tokens = [floats(2, 3, 16), floats(2, 3, 8) / 2, floats(2, 3, 6)]
    settings = {"q_num_heads": 4, "kv_num_heads": 2, "outputs": 2, "opset": 27}
    yield case("LinearAttention", *tokens, update_rule="linear", **settings)
    yield case("LinearAttention", *tokens, floats(2, 2, 4, 3), -(floats(2, 3, 8) ** 2), floats(2, 3, 2), **settings)


def attention():
    heads = [floats(2, 4, 5, 8), floats(2, 2, 6, 8), floats(2, 2, 6, 3)]
    past = [floats(2, 2, 3, 8), floats(2, 2, 3, 3)]
    yield case("Attention", *heads, floats(4, 5, 6), softcap=2.0, scale=0.3)
    yield case("Attention", *heads, floats(2, 1, 5, 6) > 0.8)
    yield case("Attention", *heads, floats(5, 9), *past, outputs=4, qk_matmul_output_mode=3, is_causal=1)
    yield case("Attention", *heads, None, None, None, i64(6, 3), is_causal=1, opset=24, folds=False)
    yield case("Attention", *heads, left_window_size=2, right_window_size=1, opset=25, folds=False)
    yield case("Attention", floats(2, 5, 32), floats(2, 6, 16), floats(2, 6, 6), q_num_heads=4, kv_num_heads=2)
    positions = RANDOM.integers(0, 7, (2, 5))
    yield case("RotaryEmbedding", heads[0], floats(7, 2), floats(7, 2), positions, rotary_embedding_dim=4)
    yield case("RotaryEmbedding", floats(2, 5, 12), floats(2, 5, 2), floats(2, 5, 2), num_heads=3, interleaved=1)


def classical():
    def ml(op, *operands, opset=3, **attributes):
        return case(op, *operands, opset=opset, domain=ML, **attributes)

    x = floats(9, 2)
    yield ml("ArrayFeatureExtractor", x, i64(1, 1, 0))
    yield ml("Binarizer", x, threshold=0.3)
    yield ml("Scaler", x, offset=[1.0, 2.0], scale=[3.0, 4.0])
    yield from (ml("Normalizer", np.abs(x), norm=norm) for norm in ("MAX", "L1", "L2"))
    yield ml("Imputer", f32([np.nan, 1], [2, np.nan]), imputed_value_floats=[7.0, 8.0], replaced_value_float=np.nan)
    yield ml("FeatureVectorizer", x, x, inputdimensions=[1, 3])
    yield ml("OneHotEncoder", i64([4], [9], [2]), cats_int64s=[2, 4])
    yield ml("LabelEncoder", i64(4, 9), keys_int64s=[2, 4], values_floats=[0.5, 1.5], default_float=7.0)
    yield ml("CategoryMapper", texts("b", "z"), cats_strings=["a", "b"], cats_int64s=[5, 6])
    linear = {"coefficients": floats(6), "intercepts": floats(3)}
    yield ml("LinearRegressor", x, targets=3, **linear)
    yield ml(
        "LinearClassifier", x, classlabels_ints=[7, 8, 9], post_transform="SOFTMAX", outputs=2, folds=False, **linear
    )
    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        vectors = {"n_supports": 3, "support_vectors": floats(6), "coefficients": floats(3), "rho": [0.5]}
        yield ml("SVMRegressor", x, kernel_type=kernel, kernel_params=[0.5, 1.0, 3.0], **vectors)
    for count, pairs in ((2, 1), (4, 6)):
        machine = {"classlabels_ints": list(range(count)), "vectors_per_class": [2] * count, "rho": floats(pairs)}
        machine |= {"support_vectors": floats(4 * count), "coefficients": floats(2 * count * (count - 1))}
        machine |= {"kernel_type": "RBF", "kernel_params": [0.5, 0.0, 3.0], "outputs": 2, "folds": False}
        yield ml("SVMClassifier", x, **machine)
        yield ml("SVMClassifier", x, prob_a=floats(pairs), prob_b=floats(pairs), **machine)
    stumps = {
        "nodes_treeids": [0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2] * 2,
        "nodes_featureids": [0, 0, 0, 1, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2,
        "nodes_values": [0.1] * 6,
        "nodes_truenodeids": [1, 0, 0] * 2,
        "nodes_falsenodeids": [2, 0, 0] * 2,
    }

    def votes(prefix, ids, weights):
        lists = {"treeids": [0, 0, 1, 1], "nodeids": [1, 2, 1, 2], "ids": ids, "weights": weights}
        return stumps | {f"{prefix}_{name}": values for name, values in lists.items()}

    for how in ("SUM", "AVERAGE", "MIN", "MAX"):
        trees = votes("target", [0, 0, 1, 1], floats(4))
        yield ml("TreeEnsembleRegressor", x, n_targets=2, aggregate_function=how, base_values=[1.0, 2.0], **trees)
    for labels, ids, weights, settings in [
        ([3, 4, 5], [0, 1, 2, 1], [0.1, 0.2, 0.4, 0.3], {"post_transform": "SOFTMAX"}),
        ([0, 1], [0] * 4, [0.1, 0.5, 0.3, 0.05], {}),
        ([0, 1], [0] * 4, [-1.0, 0.5, 0.3, -2.0], {"post_transform": "LOGISTIC", "base_values": [0.1]}),
    ]:
        settings |= votes("class", ids, weights)
        yield ml("TreeEnsembleClassifier", x, classlabels_int64s=labels, outputs=2, folds=False, **settings)
    grams = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1, "ngram_counts": [0, 2]}
    grams |= {"pool_int64s": [1, 2, 1, 2, 2, 2], "ngram_indexes": [0, 1, 2, 3], "weights": floats(4)}
    yield from (case("TfIdfVectorizer", RANDOM.integers(0, 3, (2, 9)), mode=m, **grams) for m in ("TF", "IDF", "TFIDF"))
    yield case("StringNormalizer", texts("a", "The", "the"), stopwords=["the"], is_case_sensitive=1)


FAMILIES = (windows, sampling, products, layers, curves, recurrences, attention, classical)
CASES = [one for family in FAMILIES for one in family()]


@pytest.mark.parametrize("one", CASES, ids=lambda one: one.op)
def test_agrees_with_onnx_runtime(one, tmp_path):
    path = save(one.model(constant=False), tmp_path)
    expected = run(path, one.feed())
    assert not isinstance(expected, Failure), expected
    assert_same(list(regraft.run(path, one.feed()).values()), expected)

    folded = regraft.optimize(one.model(constant=True), fold_limit=1 << 20)[0]
    assert all(node.op_type in ("Constant", "Identity") for node in folded.graph.node) == one.folds
    assert_same(list(regraft.run(folded, {}).values()), expected)


def drawn(statement, seed=0):
    model = regraft.parse(f"graph() {{\n{statement}\nreturn y\n}}")
    return next(iter(regraft.run(model, {}, seed=seed).values()))


@pytest.mark.parametrize(
    ("statement", "mean", "deviation"),
    [
        ("y = RandomUniform(shape=[20000], low=2, high=5)", 3.5, 0.75**0.5),
        ("y = RandomNormalLike(f16[20000]{0}, mean=1, scale=2)", 1, 2),
        ("y = Bernoulli(f32[20000]{0.2})", 0.2, 0.4),
        ("y = Multinomial(f32[1,3]{0, -inf, 0}, sample_size=20000)", 1, 1),
        ("y = Dropout(f32[20000]{1}, f32{0.2}, bool{1})", 1, 0.5),
    ],
)
def test_random_ops_follow_their_distribution_and_the_seed(statement, mean, deviation):
    values = drawn(statement).astype(np.float64)
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), rel=0.05)
    assert np.array_equal(values, drawn(statement))
    assert not np.array_equal(values, drawn(statement, seed=1))


def test_each_random_node_and_trip_draws_anew():
    assert drawn("a = RandomNormal(shape=[4])\nb = RandomNormal(shape=[4])\ny = Sub(a, b)").all()
    assert len(set(drawn("y = Loop(i64{5}) {\nr = RandomNormal(shape=[1])\nstack r -> y\n}").flat)) == 5
