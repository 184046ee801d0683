import regraft
from regraft import op


def test_a_select_is_built_and_its_branches_are_tagged():
    model = regraft.parse("graph(i: i64, x: f32[N]) { a = Relu(x) return Abs(a) as y }")
    relu, last = model.graph.nodes
    assert model.graph.tags() == {}
    index, x = model.graph.inputs
    with model.edit() as patch:
        patch.replace(last.output, op.Select(index, relu.output, op.Tanh(x), 0.5))
    tags = {node.op: tag for node, tag in model.graph.tags().items()}
    assert tags == {"Relu": "i == 0", "Tanh": "i == 1", "Constant": "i == 2"}
    assert [found["root"].can_fail for found in model.find("Select(i, Relu(x), ...)")] == [True]
    assert "when i == 0\n  a = Relu(x)\n" in regraft.dump(model, schedule="lazy")
