from pathlib import Path

import pytest

MODEL = """\
opset 18
graph(x: f32[N,2]) {
  w = f32[2,5]{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
  same = Identity(x)
  product = MatMul(same, w) @{name="dense"}
  y = Add(product, Neg(f32[5]{1, 2, 3, 4, 5}))
  return y: f32[N,5]
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The working folder of each test. It holds model.rgt."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.rgt").write_text(MODEL)
    return tmp_path
