"""Each bad file gets exit status 1 and a message that names the cause."""

import gzip
import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.faults.support import capped, refusal, save_with_data, scaling

EXTENSIONS = [".onnx", ".onnxtxt", ".xml", ".rgt"]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
ERROR_PAGE = b"\n<!DOCTYPE html>\n<html><head><title>404</title></head><body>Not Found</body></html>\n"


def archive(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name in members:
            file.writestr(zipfile.ZipInfo(name), "x")
    return buffer.getvalue()


def array_file():
    buffer = io.BytesIO()
    np.save(buffer, np.zeros(3))
    return buffer.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4)


PLACEHOLDER = b"\x0a\x1d\x0a\x01x\x12\x0bPlaceholder\x2a\x0b\x0a\x05dtype\x12\x02\x30\x01"
# By the name that such a file usually has.
FOREIGN = {
    "model.pt": (archive("model/data.pkl", "model/data/0"), "PyTorch"),
    "model.pt2": (archive("model/archive_format", "model/models/model.json"), "PyTorch"),
    "pytorch_model.bin": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch"),
    "model.pkl": (pickle.dumps({"w": 1}), "pickle"),
    "frozen.pb": (PLACEHOLDER, "TensorFlow"),
    "saved_model.pb": (b"\x08\x01\x12\x2a\x0a\x07\x22\x05serve\x12\x1f" + PLACEHOLDER, "TensorFlow"),
    "model.tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
    "model.h5": (b"\x89HDF\r\n\x1a\n" + bytes(40), "HDF5"),
    "model.keras": (archive("metadata.json", "config.json", "model.weights.h5"), "Keras"),
    "model.safetensors": (safetensors(), "safetensors"),
    "model.gguf": (b"GGUF\3\0\0\0" + bytes(40), "GGUF"),
    "model.ort": (b"\x14\0\0\0ORTM" + bytes(40), "ORT format"),
    "model.engine": (b"ftrt" + bytes(40), "TensorRT"),
    "x.npy": (array_file(), "NumPy"),
    "model.onnx.gz": (gzip.compress(b"model", mtime=0), "unpack it"),
    "model.zip": (archive("model.onnx"), "unpack it"),
    "page": (ERROR_PAGE, "HTML"),
    "answer": (b'{"error": "Repository not found"}', "JSON"),
    "pointer": (LFS_POINTER, "Git LFS"),
    "unfinished": (bytes(5000), "zeros"),
}


@pytest.mark.parametrize("usual", FOREIGN)
def test_a_foreign_file_is_told_under_any_name(usual):
    content, cause = FOREIGN[usual]
    for name in [usual, *(f"m{extension}" for extension in EXTENSIONS)]:
        Path(name).write_bytes(content)
        message = refusal("optimize", name, "out.onnx")
        assert message.startswith(f"regraft: {name}: this is ")
        assert cause in message


def test_a_name_or_a_folder_can_tell():
    Path("net.caffemodel").write_bytes(b"\x0a\x03net")
    assert "by its name, this is a Caffe model" in refusal("dump", "net.caffemodel")
    Path("saved").mkdir()
    assert "this is a folder" in refusal("dump", "saved")
    Path("saved/saved_model.pb").touch()
    assert "TensorFlow" in refusal("dump", "saved")


@pytest.mark.parametrize(("real", "given"), [(".xml", ".onnx"), (".onnx", ".xml"), (".onnxtxt", ".onnx")])
def test_a_wrong_extension_is_put_right(real, given):
    onnx.save(scaling(), "source.onnx")
    capped("convert", "source.onnx", f"m{real}")
    Path(f"m{real}").rename(f"m{given}")
    assert f"must end in {real}" in refusal("dump", f"m{given}")


@pytest.mark.parametrize(
    "command",
    [
        "optimize {} out.xml",
        "convert {} out.onnx",
        "dump {}",
        "diff good.onnx {}",
        "match {} Neg(x)",
        "run {}",
        "stats {}",
    ],
)
def test_every_command_refuses(command):
    onnx.save(scaling(), "good.onnx")
    for name, content, cause in [("m.xml", b"", "empty"), ("m.pt", *FOREIGN["model.pt"])]:
        Path(name).write_bytes(content)
        assert cause in refusal(*command.format(name).split())


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_empty_or_cut_off_model(extension):
    onnx.save(scaling(400), "source.onnx")
    path = Path(f"m{extension}")
    capped("convert", "source.onnx", path)
    whole = path.read_bytes().rstrip()
    path.write_bytes(b"")
    assert "the file is empty" in refusal("optimize", path, "out.onnx")
    for size in [*range(len(whole) // 4, len(whole), len(whole) // 8), len(whole) - 1]:
        path.write_bytes(whole[:size])
        message = refusal("optimize", path, "out.onnx")
        assert "truncated" in message or "the end of the text" in message, size


ONNX_TEXT = '<ir_version: 8, opset_import: ["": 18]> g (float[2] x) => (float[2] y) '
HUGE = 1 << 62


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.onnxtxt", ONNX_TEXT + "{ y = Add(x, z) z = Neg(y) }", "part of a cycle"),
        ("m.onnxtxt", ONNX_TEXT + "{ y = Add(x, z) }", "'z' is not defined"),
        ("m.onnxtxt", ONNX_TEXT + f"<float[{HUGE},4] w = {{1}}> {{ y = Add(x, w) }}", "too large"),
        ("m.onnxtxt", ONNX_TEXT + "<float[1099511627776] w = {1}> { y = Add(x, w) }", "initializer 'w'"),
        ("m.onnxtxt", ONNX_TEXT + "<float[-2] w = {1}> { y = Add(x, w) }", "negative"),
        ("m.rgt", "graph(x: f32[2]) { y = Add(x, z) z = Neg(y) return y }", "'z'"),
        ("m.rgt", f"graph() {{ return f32[{HUGE},4]{{1}} }}", "too large"),
    ],
)
def test_a_graph_that_cannot_be(name, text, cause):
    Path(name).write_text(text)
    for command in ("optimize", "convert"):
        assert cause in refusal(command, name, "out.onnx")


@pytest.mark.parametrize(
    ("shape", "cause"), [(f"{HUGE},4", "too large"), ("-2", "cannot be -2"), ("1099511627776", "bytes")]
)
def test_an_impossible_constant_in_ir(shape, cause):
    save_with_data(scaling(), "m.xml")
    text = Path("m.xml").read_text()
    assert 'shape="1024" offset' in text
    Path("m.xml").write_text(text.replace('shape="1024" offset', f'shape="{shape}" offset'))
    assert cause in refusal("optimize", "m.xml", "out.xml")


@pytest.mark.parametrize("name", ["m.onnx", "m.xml"])
def test_bad_weights(name):
    Path("model").mkdir()
    model = f"model/{name}"
    weights = save_with_data(scaling(), model)
    whole = weights.read_bytes()

    def message():
        text = refusal("optimize", model, "out.onnx")
        assert weights.name in text
        return text

    weights.write_bytes(whole[:-1])
    assert "4095" in message()
    # Long enough to pass for the weights.
    weights.write_bytes(LFS_POINTER.ljust(len(whole)))
    assert "Git LFS" in message()
    weights.write_bytes(ERROR_PAGE.ljust(len(whole)))
    assert "HTML" in message()
    weights.unlink()
    assert "No such file" in message()
    Path("private").write_bytes(whole)
    weights.symlink_to("../private")
    assert "a link that leaves the model's folder" in message()


@pytest.mark.parametrize("location", ["../private", "sub/../../private", "{}/private", "up/private"])
@pytest.mark.parametrize("name", ["m.onnx", "m.onnxtxt"])
def test_weights_outside_the_folder(folder, location, name):
    Path("model/sub").mkdir(parents=True)
    Path("model/up").symlink_to("..")
    save_with_data(scaling(), "m.onnx").rename("private")
    model = onnx.load("m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(folder)
    onnx.save(model, f"model/{name}")
    assert "the model's folder" in refusal("convert", f"model/{name}", "out.onnx")


@pytest.mark.parametrize("name", ["m.onnx", "m.xml"])
def test_a_hugging_face_cache_loads_and_is_left_whole(name):
    weights = save_with_data(scaling(), name)
    expected = capped("dump", "--constants", name)
    snapshot, blobs = Path("cache/snapshots/0123/onnx"), Path("cache/blobs")
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    for file, blob in ((Path(name), "4d"), (weights, "9f")):
        file.rename(blobs / blob)
        (snapshot / file).symlink_to(f"../../../blobs/{blob}")
    stored = {blob: blob.read_bytes() for blob in blobs.iterdir()}
    assert capped("dump", "--constants", snapshot / name) == expected
    capped("optimize", snapshot / name, snapshot / name, "--fp16")
    assert "f16" in capped("dump", snapshot / name)
    assert {blob: blob.read_bytes() for blob in blobs.iterdir()} == stored
