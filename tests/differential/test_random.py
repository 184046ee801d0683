"""`pytest tests/differential/test_random.py --seeds 0:5000` makes a longer run."""

import onnx
import pytest

from tests.differential.random_models import random_model, transposed_scan
from tests.differential.support import Failure, check_optimize, make_feeds, run, save


@pytest.mark.parametrize("generate", [random_model, transposed_scan])
def test_random_model(generate, seed, tmp_path):
    model = generate(seed)
    path = save(model, tmp_path)
    try:
        onnx.checker.check_model(model, full_check=True)
    except onnx.shape_inference.InferenceError as error:
        pytest.skip(f"the model is invalid: {error}")
    if all(isinstance(run(path, feed), Failure) for feed in make_feeds(model)):
        pytest.skip("ONNX Runtime accepts no feed")
    check_optimize(path)
