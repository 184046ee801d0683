import json
import re
from pathlib import Path

import pytest
import regraft as package

from tests.command import ROOT, regraft
from tests.pictures.models import NESTED, ODD_NAMES, PRINTABLE_NAMES, SHOWN_NAMES, hostile, saved
from tests.pictures.viewers import render

FORMATS = ["text", "json", "dot", "mermaid"]


def dump(text, *flags):
    return regraft("dump", saved(text), *flags).stdout


def as_json(text, *flags):
    return json.loads(dump(text, "--format", "json", *flags), parse_constant=pytest.fail)


def drawn(svg, kind):
    """The lines of text of each node, edge or cluster that Graphviz drew, by its id."""
    groups = [group for group in svg.iterfind(".//{*}g") if kind in group.get("class", "").split()]
    return {
        group.findtext("{*}title"): [line.text.replace("\xa0", " ").strip() for line in group.iterfind(".//{*}text")]
        for group in groups
    }


def all_nodes(graph):
    for node in graph["nodes"]:
        yield node
        for body in node.get("bodies", []):
            yield from all_nodes(body)


def ops_around(text, name, *flags):
    graph = as_json(text, "--around", name, *flags)["graph"]
    return [node["op"] for node in all_nodes(graph) if node["op"] != "Constant"]


def test_json_ties_ports_to_values():
    model = as_json(NESTED)
    values = model["values"]
    assert [value["id"] for value in values] == list(range(len(values)))
    weight, _, loop, softmax = model["graph"]["nodes"]
    assert weight["attributes"] == {"value": {"type": "f32[4,4]", "element": "f32", "shape": [4, 4]}}
    assert (softmax["op"], softmax["attributes"]) == ("Softmax", {"axis": 0})
    carry, step, *_, stack = loop["ports"]
    ends = [carry["input"], *carry["parameters"], *carry["results"], carry["output"]]
    assert [values[end]["name"] for end in ends] == ["start", "h", "h_next", "h_end"]
    assert (step["role"], step["axis"], step["reverse"], values[step["input"]]["shape"]) == (
        "slice",
        0,
        True,
        ["steps", 4],
    )
    assert softmax["operands"] == [stack["output"]]
    branch = loop["bodies"][0]["nodes"][2]
    assert [body["role"] for body in branch["bodies"]] == ["then", "else"]
    assert [values[result]["name"] for result in branch["ports"][1]["results"]] == ["negated", "v"]
    assert [output["name"] for output in model["graph"]["outputs"]] == ["y", "h_end"]


def test_json_holds_every_kind_of_constant():
    constants = ["f32[4]{nan, -inf, 0.1, 2}", "u64{18446744073709551615}", "bool{true}", 'string{"a"}', "i4[9]{-3}"]
    text = f"opset 21 graph() {{ return {', '.join(f'{one} as y{k}' for k, one in enumerate(constants))} }}"
    elements = [["nan", "-inf", 0.1, 2.0], [2**64 - 1], [True], ["a"], [-3] * 9]
    for flags, expected in ([], [*elements[:-1], None]), (["--constants"], elements):
        nodes = as_json(text, *flags)["graph"]["nodes"]
        assert [node["attributes"]["value"].get("elements") for node in nodes] == expected


def test_graphviz_draws_bodies_ports_back_edges_and_shapes():
    svg = render(dump(NESTED, "--format", "dot"))
    assert sorted(lines[0] for lines in drawn(svg, "cluster").values()) == ["If picked", "Loop scan", "else", "then"]
    nodes = drawn(svg, "node")
    assert ["slice", "x", "axis=0, reverse"] in nodes.values()
    assert ["invariant", "w", "f32[4,4]"] in nodes.values()
    ends = {tuple(nodes[end][0] for end in edge.split("->")): lines for edge, lines in drawn(svg, "edge").items()}
    assert ends["xs", "slice"] == ["f32[steps,4]"]
    assert (ends["MatMul", "Sub"], ends["slice", "Sub"]) == (["0: f32[4]"], ["1: f32[4]"])
    assert ends["invariant", "as it is"] == ends["as it is", "result"] == ["f32[4]"]
    [back] = drawn(svg, "back")
    assert [nodes[end] for end in back.split("->")] == [["carry", "h"], ["next", "h"]]
    assert "f32[steps,4]" not in dump(NESTED, "--format", "dot", "--no-types")


def test_mermaid_has_the_boxes_and_edges_of_the_dot():
    svg = render(dump(NESTED, "--format", "dot"))
    mermaid = dump(NESTED, "--format", "mermaid")
    assert set(re.findall(r'^ +(n\d+)[(\[]"', mermaid, re.MULTILINE)) == set(drawn(svg, "node"))
    edges = re.findall(r"^ +(n\d+) -[-.][->].* (n\d+)$", mermaid, re.MULTILINE)
    assert {frozenset(edge) for edge in edges} == {frozenset(edge.split("->")) for edge in drawn(svg, "edge")}
    assert (mermaid.count("subgraph "), mermaid.count(" end\n"), mermaid.count("-.-")) == (4, 4, 1)


def test_conditional_nodes_are_marked():
    text = "opset 18 graph(i: i64, x: f32[2]) { a = Abs(x)  y = Select(i, Neg(a), Exp(a), x)  return y }"
    model = as_json(text)
    tags = {node["op"]: (node.get("when"), node.get("tag")) for node in model["graph"]["nodes"]}
    assert tags["Exp"] == ("i == 1", [[{"index": model["graph"]["inputs"][0]["value"], "first": 1, "last": 1}]])
    assert tags["Select"] == (None, None)
    # A part keeps the tags that come from outside it.
    part = ["--around", "a", "--depth", 0]
    svg = render(dump(text, "--format", "dot", *part))
    assert ["Abs", "a", f"when {tags['Abs'][0]}"] in drawn(svg, "node").values()
    assert f"# when {tags['Abs'][0]}" in dump(text, *part)
    assert len(re.findall(r"class n\d+ conditional", dump(text, "--format", "mermaid"))) == 3


def test_names_stay_text_in_graphviz():
    svg = render(dump(hostile(list(SHOWN_NAMES)), "--format", "dot", "--metadata"))
    nodes = list(drawn(svg, "node").values())
    clusters = list(drawn(svg, "cluster").values())
    assert (len(nodes), len(drawn(svg, "edge"))) == (5 * len(SHOWN_NAMES), 4 * len(SHOWN_NAMES))
    for name in SHOWN_NAMES.values():
        assert [name] in nodes
        assert [f"Loop {name}"] in clusters
        assert [f"d::{name}", name] in [lines[:2] for lines in nodes]


def test_names_stay_text_in_mermaid():
    lines = dump(hostile(list(SHOWN_NAMES)), "--format", "mermaid").splitlines()
    label = r'"(?:[\w ,=/?\[\].]|#\d+;|</?b>|<w?br>)+"'
    statement = (
        rf"flowchart TD|n\d+[(\[]{label}[)\]]:::\w+|n\d+ -->\|{label}\| n\d+|subgraph g\d+ \[{label}\]|end|class.*"
    )
    assert [line for line in lines if not re.fullmatch(statement, line.strip(), re.ASCII)] == []
    assert not any(re.search(r"direction +TB|www\.|#36;#36;|#92;n|#58;fa", line) for line in lines)
    titles = re.findall(r'<b>(.*?)</b>"\):::input', "\n".join(lines))
    decoded = [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), title.replace("<wbr>", "")) for title in titles]
    assert decoded == list(SHOWN_NAMES.values())


def test_names_are_exact_in_json():
    model = as_json(hostile(list(SHOWN_NAMES)), "--metadata")
    names = PRINTABLE_NAMES + [name.decode(errors="backslashreplace") for name in ODD_NAMES]
    for name, entry, loop in zip(names, model["graph"]["inputs"], model["graph"]["nodes"], strict=True):
        [node] = loop["bodies"][0]["nodes"]
        assert (entry["name"], model["values"][entry["value"]]["shape"]) == (name, [name, 2])
        assert (node["op"], node["name"], node["attributes"]) == (f"d::{name}", name, {name: name})
        assert node["metadata"] == {f"onnx.prop.{name}": name}


def test_a_long_name_is_clipped():
    svg = render(dump(hostile([("start" + "é名" * 20_000 + "finish").encode()]), "--format", "dot"))
    [[title]] = drawn(svg, "input").values()
    assert re.fullmatch(r"start….{1,24}finish", title)


@pytest.mark.parametrize(
    ("name", "depth", "ops"),
    [
        ("start", 0, ["Abs"]),
        ("start", 1, ["Abs", "Loop", "MatMul"]),
        # Up through the carry, to both of its sources.
        ("dense", 1, ["Abs", "Loop", "MatMul", "Sub", "Tanh"]),
        ("negated", 1, ["Loop", "Sub", "If", "Neg", "Tanh"]),
        ("x", 1, ["Loop", "Sub"]),
        ("xs", 1, ["Loop", "Sub"]),
        ("y", 1, ["Loop", "Tanh", "Softmax"]),
        ("scan", 0, ["Loop", "MatMul", "Sub", "If", "Neg", "Tanh"]),
    ],
)
def test_around_follows_ports(name, depth, ops):
    assert ops_around(NESTED, name, "--depth", depth) == ops
    render(dump(NESTED, "--format", "dot", "--around", name, "--depth", depth))


def chain(length):
    nodes = "".join(f"v{k + 1} = Relu(v{k})\n" for k in range(length))
    return f"opset 18 graph(v0: f32[2]) {{ {nodes} return v{length} }}"


def test_around_tells_what_it_leaves_out():
    lines = [line.strip() for line in dump(chain(50), "--around", "v20", "--depth", 1, "--no-types").splitlines()]
    assert lines[2:-2] == ["# ... 18 nodes", "v19 = Relu(v18)", "v20 = Relu(v19)", "v21 = Relu(v20)", "# ... 29 nodes"]
    assert as_json(chain(50), "--around", "v20", "--around", "v40")["graph"]["hidden_nodes"] == 40
    nodes = drawn(render(dump(chain(50), "--around", "v20", "--depth", 0, "--format", "dot")), "node")
    assert sorted(nodes.values()) == [["Relu", "v20"], ["… Relu", "v19"], ["… Relu", "v21"]]


@pytest.mark.parametrize("name", ["hub", "u7", "all"])
def test_a_hub_does_not_pull_in_the_graph(name):
    users = [f"u{k}" for k in range(3000)]
    nodes = "".join(f"{user} = Neg(hub)\n" for user in users)
    text = f"opset 18 graph(x: f32[2]) {{ hub = Abs(x) {nodes} all = Concat({', '.join(users)}, axis=0) return all }}"
    assert ops_around(text, name, "--depth", 9).count("Neg") == (1 if name == "u7" else 12)
    assert ops_around(text, name, "--breadth", 100).count("Neg") == (1 if name == "u7" else 100)
    titles = [lines[0] for lines in drawn(render(dump(text, "--around", name, "--format", "dot")), "node").values()]
    assert len(titles) < 30
    assert any(re.fullmatch(r"… 29\d\d (uses|more)", title) for title in titles)


def test_a_node_with_many_outputs_is_drawn_with_a_few():
    parts = ", ".join(f"p{k}" for k in range(500))
    text = f"""opset 18 graph(x: f32[500]) {{
      {parts} = Split(x, num_outputs=500)  y = Concat({parts}, axis=0)  return y, {parts} }}"""
    for depth in 0, 1:
        svg = render(dump(text, "--around", "p0", "--depth", depth, "--format", "dot"))
        assert len(drawn(svg, "edge")) < 30
        assert ["#3 f32[1]"] in drawn(svg, "edge").values()
        assert any(re.fullmatch(r"… 4\d\d more", lines[0]) for lines in drawn(svg, "node").values())


def test_around_takes_a_name_as_it_is_shown():
    assert ops_around("opset 18 graph(x: f32[2]) { return Neg(Abs(x)) as y }", "v1", "--depth", 0) == ["Abs"]
    for name, shown in ODD_NAMES.items():
        assert "Loop" in ops_around(hostile([name]), shown)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--around", "densse"], "no node or value is named 'densse'; did you mean 'dense'?"),
        (["--depth", 1], "need --around"),
        (["--around", "x", "--breadth", 0], "the breadth 1 or more"),
        (["--format", "svg"], "must be one of text, json, dot, mermaid"),
        (["-o", "a.png"], "pipe --format dot into `dot -Tpng`"),
        (["-o", "./model.rgt"], "would overwrite the model"),
    ],
)
def test_bad_usage(flags, message):
    assert message in regraft("dump", saved(NESTED), *flags, status=2).stderr
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("model.rgt", NESTED)]


@pytest.mark.parametrize(("form", "file"), list(zip(FORMATS, ["a.txt", "a.JSON", "a.gv", "a.mmd"], strict=True)))
def test_the_extension_names_the_format_and_python_agrees(form, file):
    expected = dump(NESTED, "--format", form, "--around", "dense", "--depth", 1)
    assert dump(NESTED, "-o", file, "--around", "dense", "--depth", 1) == ""
    assert Path(file).read_text() == expected
    assert package.dump(package.parse(NESTED), format=form, around="dense", depth=1) == expected
    assert package.dump("model.rgt", f"python.{file}", around=["dense"], depth=1) == expected
    assert Path(f"python.{file}").read_text() == expected


def test_other_bodies_and_openvino_loops_are_drawn():
    text = """opset 18 graph(xs: seq<f32[2]>, w: f32[2]) {
      ys = SequenceMap(xs) { invariant w -> w  bodies body  body(x: f32[2]) { return Mul(x, w) as y } }
      return ys }"""
    assert sorted(drawn(render(dump(text, "--format", "dot")), "cluster").values()) == [["SequenceMap ys"], ["body"]]
    dot = regraft("dump", ROOT / "examples/openvino/lstm_iterator.xml", "--format", "dot").stdout
    assert len(drawn(render(dot), "back")) == 2
