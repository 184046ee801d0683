import numpy as np
import pytest
import regraft

MODEL = "opset 18\ngraph(x: f32[n,2], k: i64) {\n  y = MatMul(x, f32[2,3]{2})\n  m = Neg(k)\n  return y, m\n}\n"


def test_run_takes_arrays_lists_and_files(tmp_path):
    model = regraft.parse(MODEL)
    outputs = regraft.run(model, {"x": [[1, 2]], "k": 4})
    np.testing.assert_array_equal(outputs["y"], np.full((1, 3), 6, np.float32), strict=True)
    assert outputs["m"] == -4
    np.savez(tmp_path / "in.npz", x=np.ones((3, 2), np.float32), k=1)
    model.save(tmp_path / "model.xml")
    for source in (tmp_path / "model.xml", model.to_onnx(), model.to_bytes()):
        np.testing.assert_array_equal(regraft.run(source, tmp_path / "in.npz", lazy=True)["y"], np.full((3, 3), 4))


def test_run_makes_up_what_is_missing():
    model = regraft.parse(MODEL)
    first, again, other = (regraft.run(model, dim={"n": 5}, seed=seed)["y"] for seed in (1, 1, 2))
    assert first.shape == (5, 3)
    assert (first == again).all()
    assert (first != other).any()
    assert "f32[n,2]" in str(model)


def test_a_list_of_arrays_is_a_sequence():
    model = regraft.parse("opset 18\ngraph(s: seq<f32[?]>) {\n  t = SequenceErase(s)\n  return t\n}\n")
    assert [item.tolist() for item in regraft.run(model, {"s": [np.ones(1), np.ones(2)]})["t"]] == [[1]]


def test_mistakes_are_named():
    model = regraft.parse(MODEL)
    with pytest.raises(regraft.UsageError, match="no input is named 'z'"):
        regraft.run(model, {"z": 1})
    with pytest.raises(regraft.UsageError, match="unknown option 'dims'"):
        regraft.run(model, dims={"n": 1})
    with pytest.raises(regraft.Error, match=r"i64 does not hold 0\.5"):
        regraft.run(model, {"k": 0.5})


def test_stats_count_or_measure():
    model = regraft.parse(MODEL)
    counted = regraft.stats(model)
    assert counted.total["multiply_adds"] == "6*n"
    assert counted.by_op["MatMul"]["parameters"] == 6
    assert [node["name"] for node in counted.by_node] == ["y", "m"]
    measured = regraft.stats(model, {"x": np.ones((4, 2))})
    assert (measured.measured, measured.total["multiply_adds"]) == (True, 24)
    assert "B/A" in counted.table(measured)
    assert str(counted) == counted.table()
