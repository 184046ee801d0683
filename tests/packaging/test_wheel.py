"""Builds and installs the wheel, which takes minutes: `./run-tests release --wheel PYTHON -n0 tests/packaging`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.command import ROOT

PEERS = ["onnx", "onnxruntime", "openvino"]

SIDE_BY_SIDE = """
import numpy as np

model, report = regraft.optimize(onnx.load("lstm_loop.onnx"))
onnx.checker.check_model(model, full_check=True)
regraft.optimize("lstm_loop.onnx", "out.xml")
session = onnxruntime.InferenceSession(model.SerializeToString())
feed = {x.name: np.ones([n if isinstance(n, int) else 3 for n in x.shape], "f") for x in session.get_inputs()}
compiled = openvino.Core().compile_model("out.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
np.testing.assert_allclose(compiled(feed)[0], session.run(None, feed)[0], atol=1e-5)
assert "LSTM" in [node.op_type for node in model.graph.node]
"""


def run(*command, cwd=None, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Installation:
    """A clean virtual environment, and a folder to work in, both outside the checkout."""

    def __init__(self, python, folder):
        self.prefix, self.work = folder / "my env", folder / "work"
        run(python, "-m", "venv", self.prefix)
        shutil.copytree(ROOT / "examples", self.work)

    def pip(self, *arguments):
        run(self.prefix / "bin/python", "-m", "pip", *arguments, cwd=self.work)

    def run(self, *command):
        return run(*command, cwd=self.work, env={"PATH": f"{self.prefix}/bin:{os.defpath}", "CI": "true"})

    def check_the_main_job(self):
        assert "LSTM" in self.run("regraft", "optimize", "lstm_loop.onnx", "a.onnx")
        self.run("python", "-m", "regraft", "optimize", "lstm_loop.onnx", "b.onnx")
        self.run("python", "-c", "import regraft; regraft.optimize('lstm_loop.onnx', 'c.onnx')")
        assert len({(self.work / f"{name}.onnx").read_bytes() for name in "abc"}) == 1
        self.run("regraft", "test", "plugins/merge_linear.golden", "--plugin", "plugins/merge_linear.py")


@pytest.fixture(scope="module")
def python(request):
    return request.config.getoption("wheel") or pytest.skip("needs --wheel PYTHON")


@pytest.fixture(scope="module")
def from_wheel(python, tmp_path_factory):
    installation = Installation(python, tmp_path_factory.mktemp("wheel"))
    installation.pip("wheel", "--no-deps", ROOT)
    installation.pip("install", *installation.work.glob("regraft-*.whl"))
    return installation


def test_the_wheel_runs_the_main_job(from_wheel):
    from_wheel.check_the_main_job()


def test_the_wheel_carries_its_libraries(from_wheel):
    for binary in (from_wheel.prefix / "bin/regraft", *from_wheel.prefix.glob("lib/*/site-packages/regraft/*.so")):
        found = [line.split("=> ")[1].split(" (")[0] for line in run("ldd", binary).splitlines() if "=> " in line]
        foreign = {Path(path).name.split(".")[0] for path in found if not path.startswith(str(from_wheel.prefix))}
        assert foreign <= {"libc", "libdl", "libm", "libpthread", "librt"}


@pytest.mark.parametrize("order", [["regraft", *PEERS], [*PEERS, "regraft"]], ids=["first", "last"])
def test_it_lives_beside_the_runtimes(from_wheel, order):
    from_wheel.pip("install", "--constraint", ROOT / "tests/requirements.txt", *PEERS)
    from_wheel.run("python", "-c", f"import {', '.join(order)}\n{SIDE_BY_SIDE}")


def test_an_install_from_git_runs_the_main_job(python, tmp_path):
    installation = Installation(python, tmp_path)
    installation.pip("install", f"git+{ROOT.as_uri()}")
    installation.check_the_main_job()
