"""The two loop rewrites, as they show in the XML: in what regraft writes now, and in the golden files."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.command import regraft
from tests.differential.support import assert_same
from tests.openvino.examples import FOLDER
from tests.openvino.support import assert_consecutive_ids, check_ir, floats, layers, outputs_of

PASSES = {"transposes": "loop-transposes", "constants": "constants-into-bodies"}
FEEDS = {
    "lstm_iterator": [{"x": floats(2, 5, 3), "h0": floats(2, 4), "c0": -floats(2, 4)}],
    "counted_loop": [
        {"n": np.array(n), "x": floats(2, 5, 3), "s0": floats(2, 3), "floor": floats(3)} for n in (0, 5, 2)
    ],
}


@pytest.fixture(params=["fresh", "golden"])
def rewritten(request, tmp_path):
    def rewrite(name, change):
        source, result = FOLDER / f"{name}.xml", FOLDER / f"{name}.{change}.xml"
        if request.param == "fresh":
            result = tmp_path / result.name
            regraft("optimize", source, result, "--passes", PASSES[change])
        assert_same(outputs_of(result, FEEDS[name]), outputs_of(source, FEEDS[name]), may_stack_nothing=True)
        net = ElementTree.parse(result).getroot()
        assert_consecutive_ids(net)
        return net

    return rewrite


def inner_layer(loop, number):
    return loop.find(f"body/layers/layer[@id='{number}']")


def source_of(graph, layer, port):
    edge = graph.find(f"edges/edge[@to-layer='{layer.get('id')}'][@to-port='{port}']")
    return graph.find(f"layers/layer[@id='{edge.get('from-layer')}']"), int(edge.get("from-port"))


@pytest.mark.parametrize(
    ("name", "kind", "width"), [("lstm_iterator", "TensorIterator", "4"), ("counted_loop", "Loop", "3")]
)
def test_transposes_become_axes(name, kind, width, rewritten):
    net = rewritten(name, "transposes")
    assert not net.findall(".//layer[@type='Transpose']")
    (loop,) = layers(net, kind)
    sliced, joined = loop.findall("port_map/*[@axis]")
    assert [(entry.tag, entry.get("axis")) for entry in (sliced, joined)] == [("input", "1"), ("output", "1")]
    assert source_of(net, loop, sliced.get("external_port_id"))[0].get("name") == "x"
    assert inner_layer(loop, sliced.get("internal_layer_id")).find("data").get("shape") == "2,1,3"
    assert [dim.text for dim in inner_layer(loop, joined.get("internal_layer_id")).iter("dim")] == ["2", "1", width]


@pytest.mark.parametrize(
    ("name", "kind", "shapes", "inputs", "back_edges"),
    [
        (
            "lstm_iterator",
            "TensorIterator",
            {"16,3", "16,4", "16"},
            ["h0", "c0", "Transpose"],
            {"h0": ("LSTMCell", 6), "c0": ("LSTMCell", 7)},
        ),
        ("counted_loop", "Loop", {"3,3"}, ["s0", "Transpose", "floor"], {"s0": ("Maximum", 2)}),
    ],
)
def test_constants_move_into_the_body(name, kind, shapes, inputs, back_edges, rewritten):
    net = rewritten(name, "constants")
    (loop,) = layers(net, kind)
    body = loop.find("body")
    for graph, expected in ((net, set()), (body, shapes)):
        data = [layer.find("data").attrib for layer in layers(graph, "Const")]
        assert {item["shape"] for item in data if item["element_type"] == "f32"} == expected

    fed_by = {}
    for entry in loop.findall("port_map/input"):
        source, _ = source_of(net, loop, entry.get("external_port_id"))
        fed_by[entry.get("internal_layer_id")] = source.get("name" if source.get("type") == "Parameter" else "type")
    assert list(fed_by.values()) == inputs
    found = {}
    for edge in loop.findall("back_edges/edge"):
        source, port = source_of(body, inner_layer(loop, edge.get("from-layer")), 0)
        found[fed_by[edge.get("to-layer")]] = (source.get("type"), port)
    assert found == back_edges


@pytest.mark.parametrize("name", FEEDS)
def test_the_default_passes_keep_their_results(name, tmp_path):
    for suffix in ("bin", "xml"):
        shutil.copy(FOLDER / f"{name}.{suffix}", tmp_path)
    check_ir(tmp_path / f"{name}.xml", FEEDS[name])
