"""An installed prefix that has been moved, and the C++ example built against it."""

import re
import shutil
from pathlib import Path

from tests.cli.native import BUILD, shell
from tests.command import IS_SANITIZED, ROOT, regraft

EXAMPLE = ROOT / "examples/plugins/cpp"


def check_refusals(plugin):
    whole = plugin.read_bytes()
    other = re.sub(rb"\(headers \w{12}", b"(headers 000000000000", whole)
    for content, cause in [
        # With a symbol that this regraft lacks, too.
        (other.replace(b"8add_pass", b"8add_gone"), r"was built for regraft \S+ \(headers 0+, .*; rebuild it"),
        (whole.replace(b"8add_pass", b"8add_gone"), "it cannot be loaded: .*add_gone"),
        (whole.replace(b"a regraft plugin", b"another library!"), "has no REGRAFT_PLUGIN"),
        (whole[:5000], "cut short"),
        (b"text", "not a shared library"),
    ]:
        Path("bad.so").write_bytes(content)
        assert re.match(f"regraft: bad.so: .*{cause}", regraft("passes", "--plugin", "bad.so", status=1).stderr)


def test_a_moved_prefix_optimizes_and_builds_plugins(folder):
    shell(f"cmake --install '{BUILD}' --prefix first")
    prefix = Path("first").rename(folder / "moved elsewhere")

    libraries = re.findall(r"(\S+) => (.+) \(", shell("ldd 'moved elsewhere/bin/regraft'"))
    outside = {name.split(".")[0] for name, path in libraries if not Path(path).is_relative_to(prefix)}
    # The sanitizers' runtime is preloaded, and brings libraries of its own.
    assert IS_SANITIZED or outside <= {"libc", "libdl", "libm", "libpthread", "librt"}
    assert "LSTM" in shell(
        f"mkdir work && cd work && regraft optimize '{ROOT}/examples/lstm_loop.onnx' out.onnx", prefix
    )
    assert not (prefix / "include/regraft/io/onnx").exists()
    assert str(ROOT) not in (prefix / "lib/cmake/regraft/regraftConfig.cmake").read_text()

    shutil.copytree(EXAMPLE, "source")
    tested = shell(
        'cmake -S source -B built -Dregraft_ROOT="$regraft_ROOT" && cmake --build built && ctest --test-dir built -V',
        prefix,
    )
    assert "5 passed, 0 failed\n" in tested
    plugin = Path("built/discount.so")
    assert f"running-powers (simplify, from {plugin})" in shell(f"regraft passes --plugin {plugin}", prefix)
    missed = regraft("match", "model.rgt", "--plugin", plugin, status=1).stdout
    assert missed == "carry-power: no match\n  nearest miss: the model has no Pow\n"
    Path("loop.rgt").write_text(
        "graph(n: i64) { ys = Loop(n) { iteration -> i  y = Pow(f32{2}, i)  stack y -> ys } return ys }"
    )
    assert regraft("match", "loop.rgt", "--plugin", plugin).stdout == "carry-power: 1 match\n  Pow 'y' in Loop 'ys'\n"
    check_refusals(plugin)
