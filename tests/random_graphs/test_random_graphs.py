"""A share of the random graphs, and the machinery's own tests. `python -m tests.random_graphs` makes a longer run."""

import dataclasses

import pytest
import regraft
import regraft.testing

from tests.differential.support import all_nodes, make_feeds
from tests.random_graphs.cases import Case, completed, make_case
from tests.random_graphs.checks import Checks
from tests.random_graphs.hunting import examine
from tests.random_graphs.shrinking import as_golden, shrink

BATCH = 20


@pytest.mark.parametrize("first", range(0, 300, BATCH))
def test_no_fault(first):
    assert "".join(examine(seed).text() for seed in range(first, first + BATCH)) == ""


def test_a_seed_gives_one_model(tmp_path):
    for number in range(BATCH):
        assert make_case(number, tmp_path).model == make_case(number, tmp_path).model


@pytest.fixture
def wrongly_optimized(tmp_path):
    rules = tmp_path / "wrong.rules"
    rules.write_text("rule drop-tanh\n  match y = Tanh(x)\n  replace y = x\n")
    model = regraft.parse("""graph(x: f32[N,3], p: bool) {
      a = Transpose(Exp(x), perm=[1, 0])
      b = If(p) {
        invariant a -> a
        then { return Neg(Tanh(Abs(a))) }
        else { return Relu(a) }
      }
      return Add(b, a) as y, Sigmoid(x) as z
    }""").to_onnx()
    return completed(Case("a wrong rule", model, list(make_feeds(model)), {"plugins": [rules]}), tmp_path)


def faults_of(case, format, folder):
    return [finding.title for finding in Checks(case, folder).findings(format) if finding.is_fault]


@pytest.mark.parametrize("format", ["ONNX", "IR"])
def test_a_wrong_rule_is_not_put_down_to_the_runtime(format, wrongly_optimized, tmp_path):
    assert faults_of(wrongly_optimized, format, tmp_path) == [f"{format}: differs"]
    assert faults_of(dataclasses.replace(wrongly_optimized, options={}), format, tmp_path) == []


def test_a_fault_shrinks_to_a_golden_case_that_shows_it(wrongly_optimized, tmp_path):
    small = shrink(wrongly_optimized, lambda case: bool(faults_of(case, "ONNX", tmp_path)), tmp_path)
    assert [node.op_type for node in all_nodes(small.model.graph)] == ["Tanh"]
    golden = tmp_path / "small.golden"
    golden.write_text(as_golden(small, "a wrong rule", "onnx"))
    with pytest.raises(AssertionError, match="The result is"):
        regraft.testing.check_golden(golden)
