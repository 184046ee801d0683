"""Something goes wrong at each step of writing in turn."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.builder import Builder
from tests.cli.native import BUILD, cached
from tests.command import BINARY
from tests.faults.support import capped, refusal, save_with_data, scaling

FILE_SYSTEMS = {"local": "", "network": "tmpfile", "fat": "tmpfile links"}
WEIGHTS = {"m.onnx": "m.onnx.data", "m.xml": "m.bin"}


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    source = Path(__file__).with_name("shim.cpp")
    subprocess.run([cached("CMAKE_CXX_COMPILER"), "-std=c++20", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


def contents(*names):
    return [hash(Path(name).read_bytes()) if Path(name).exists() else None for name in names]


def listing():
    return sorted(path.name for path in Path().iterdir())


def prepare(name):
    """A model whose weights change when it is optimized, but keep their size."""
    graph = Builder()
    graph.output(graph.op("Mul", graph.input((1024,)), graph.op("Neg", np.arange(1024, dtype=np.float32))), (1024,))
    Path("start").mkdir()
    save_with_data(graph.model(), f"start/{name}")


def runs(shim, command, fault, lacks="", every=1, **more):
    """Runs with the fault at each step, and last without it, each time in a new copy of start/."""
    root = Path.cwd()
    for step in itertools.count(1, every):
        os.chdir(shutil.copytree(root / "start", root / str(step)))
        environment = os.environ | more | {"FAULT": str(fault), "FAULT_STEP": str(step), "FAULT_LACKS": lacks}
        environment["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {shim}"
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        yield result
        if not result.stderr.startswith("fault"):
            assert result.returncode == 0, result.stderr
            assert step > 2
            return


def old_and_new(name):
    old = contents(f"start/{name}", f"start/{WEIGHTS[name]}")
    capped("optimize", f"start/{name}", name)
    new = contents(name, WEIGHTS[name])
    assert old[0] != new[0]
    assert old[1] != new[1]
    return old, new


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("system", FILE_SYSTEMS)
def test_a_kill_leaves_the_old_pair_or_the_new(shim, name, system):
    prepare(name)
    old, new = old_and_new(name)
    for _ in runs(shim, [BINARY, "optimize", name, name, "--quiet"], int(signal.SIGKILL), FILE_SYSTEMS[system]):
        found = contents(name, WEIGHTS[name])
        if system == "fat" and found[0] is None:
            assert old[0] in contents(*Path().glob(f".regraft-*/old/{name}"))
            assert old[1] in contents(WEIGHTS[name], *Path().glob(f".regraft-*/old/{WEIGHTS[name]}"))
            continue
        assert found in (old, new)
        if Path(WEIGHTS[name]).is_symlink():
            capped("optimize", name, name)
            assert contents(WEIGHTS[name]) == new[1:]
            assert not any(Path(file).is_symlink() for file in (name, WEIGHTS[name]))
    assert found == new


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("system", FILE_SYSTEMS)
def test_a_full_disk_leaves_the_old_pair(shim, name, system):
    prepare(name)
    old, new = old_and_new(name)
    for result in runs(shim, [BINARY, "optimize", name, name, "--quiet"], "full", FILE_SYSTEMS[system]):
        if result.returncode == 0 or "it is written, but" in result.stderr:
            assert contents(name, WEIGHTS[name]) == new
            continue
        assert result.returncode == 1
        assert "No space left on device" in result.stderr
        assert contents(name, WEIGHTS[name]) == old
        assert listing() == sorted([name, WEIGHTS[name]])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("system", ["local", "network"])
@pytest.mark.parametrize("output", ["m.xml", "out.onnx"])
def test_a_signal_leaves_no_temporary_file(shim, number, system, output):
    prepare("m.xml")
    Path("start/out.onnx").write_text("old")
    old, new = old_and_new("m.xml")
    for result in runs(shim, [BINARY, "optimize", "m.xml", output, "--quiet"], int(number), FILE_SYSTEMS[system]):
        assert result.returncode == (-number if result.stderr else 0)
        assert listing() == ["m.bin", "m.xml", "out.onnx"]
        assert contents("m.xml", "m.bin") in (old, new)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_python_leaves_no_temporary_file(shim, number):
    prepare("m.xml")
    old, new = old_and_new("m.xml")
    command = [sys.executable, "-B", "-c", "import regraft; regraft.optimize('m.xml', 'm.xml')"]
    for result in runs(shim, command, int(number), "tmpfile", every=4, PYTHONPATH=str(BUILD / "python")):
        assert result.returncode == (-number if result.stderr else 0)
        assert listing() == ["m.bin", "m.xml"]
        assert contents("m.xml", "m.bin") in (old, new)


@pytest.mark.parametrize("victim", ["m.onnx", "m.onnx.data", "m.xml", "m.bin", "m.rgt", "m.onnxtxt"])
def test_an_input_that_shrinks_is_an_error(shim, victim):
    name = {"m.onnx.data": "m.onnx", "m.bin": "m.xml"}.get(victim, victim)
    Path("start").mkdir()
    onnx.save(scaling(4096), "whole.onnx")
    capped("convert", "whole.onnx", f"start/{name}")
    if victim == "m.onnx.data":
        save_with_data(scaling(4096), "start/m.onnx")
    capped("convert", f"start/{name}", "out.xml")
    whole = contents("out.xml", "out.bin")
    messages = ""
    for result in runs(shim, [BINARY, "convert", name, "out.xml"], "shrink", FAULT_FILE=victim):
        assert result.returncode in (0, 1)
        assert contents("out.xml", "out.bin") == (whole if result.returncode == 0 else [None, None])
        messages += result.stderr
    assert f"{victim}: the file shrank while it was read" in messages


@pytest.mark.parametrize("name", WEIGHTS)
def test_an_unwritable_folder_keeps_the_old_pair(name):
    prepare(name)
    before = contents(*sorted(Path("start").iterdir()))
    # Permissions bind root only once it gives up its right to override them.
    as_user = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    Path("start").chmod(0o555)
    command = [*as_user, BINARY, "optimize", f"start/{name}", f"start/{name}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    Path("start").chmod(0o755)
    assert result.returncode == 1
    assert f"start/{name}: cannot write it: Permission denied" in result.stderr
    assert contents(*sorted(Path("start").iterdir())) == before


@pytest.mark.parametrize("name", WEIGHTS)
def test_a_link_at_the_output_leaves_the_other_pair_whole(name):
    prepare(name)
    before = contents(f"start/{name}", f"start/{WEIGHTS[name]}")
    Path(name).symlink_to(f"start/{name}")
    capped("optimize", f"start/{name}", name)
    assert contents(f"start/{name}", f"start/{WEIGHTS[name]}") == before
    capped("dump", name)


def test_the_weights_of_the_input_survive_a_link_to_it():
    onnx.save(scaling(), "in.onnx", save_as_external_data=True, location="out.onnx.data")
    Path("out.onnx").symlink_to("in.onnx")
    assert "holds the data of in.onnx" in refusal("optimize", "in.onnx", "out.onnx")
