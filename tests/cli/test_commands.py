import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import onnx
import pytest

from tests.command import BINARY, regraft

RULE = "rule add-to-sum\n  match y = Add(a, b)\n  replace y = Sum(a, b)\n"


def ops_after(*flags):
    regraft("optimize", "model.rgt", "out.onnx", *flags)
    return " ".join(sorted(node.op_type for node in onnx.load("out.onnx").graph.node))


def test_help_and_version():
    assert re.fullmatch(r"regraft \d+\.\d+\.\d+\n", regraft("--version").stdout)
    for command in ("optimize", "convert", "dump", "diff", "match", "passes", "test"):
        assert command in regraft(status=2).stderr
        assert f"regraft {command}" in regraft(command, "--help").stdout


def test_optimize_prints_a_summary_unless_it_is_quiet():
    result = regraft("optimize", "model.rgt", "out.onnx")
    assert re.search(r"^Gemm +0 +1$", result.stdout, re.MULTILINE)
    assert re.search(r"^all ops +4 +1$", result.stdout, re.MULTILINE)
    assert result.stderr == ""
    quiet = regraft("optimize", "model.rgt", "out.onnx", "-q")
    assert quiet.stdout == quiet.stderr == ""


@pytest.mark.parametrize(
    ("flags", "ops"),
    [
        ("", "Gemm"),
        ("--passes no-ops", "Add MatMul Neg"),
        ("--passes no-ops,constant-folding", "Add MatMul"),
        ("--passes default --skip gemm,channel-affine --skip no-ops", "Add Identity MatMul"),
        ("--forbid Gemm", "Add MatMul"),
        ("--stop-after 0", "Add Identity MatMul Neg"),
        ("--plugin mine.rules --passes add-to-sum", "Identity MatMul Neg Sum"),
    ],
)
def test_flags_choose_the_rewrites(flags, ops):
    Path("mine.rules").write_text(RULE)
    assert ops_after(*flags.split()) == ops


def test_the_fold_limit_bounds_growth():
    Path("model.rgt").write_text("graph(x: i64) { return Add(x, Range(i64{0}, i64{1000}, i64{1})) as y }")
    assert ops_after("--fold-limit", "1KB") == "Add Range"
    assert ops_after("--fold-limit", "64KB") == "Add"


def test_a_pipeline_finds_its_rules_beside_it():
    Path("settings").mkdir()
    Path("settings/mine.rules").write_text(RULE)
    Path("settings/p.json").write_text('{"plugins": ["mine.rules"], "stages": ["no-ops", {"passes": ["mine"]}]}')
    assert ops_after("--pipeline", "settings/p.json") == "MatMul Neg Sum"
    assert ops_after("--pipeline", "settings/p.json", "--skip", "no-ops") == "Identity MatMul Neg Sum"


def test_stop_after_replays_the_start_of_the_trace():
    def patches(*flags):
        trace = regraft("optimize", "model.rgt", "out.onnx", "--trace", *flags).stderr
        return re.findall(r"^ +\d+ \S+ at .*$", trace, re.MULTILINE)

    whole = patches()
    assert len(whole) >= 3
    for count in range(len(whole)):
        assert patches("--stop-after", count) == whole[:count]


def test_the_trace_says_why_a_rewrite_declined():
    trace = regraft("optimize", "model.rgt", "out.onnx", "--trace", "--forbid", "Gemm").stderr
    assert re.search(r"declined Add 'y': .*Gemm", trace)


@pytest.mark.parametrize("extension", ["onnx", "ONNX", "onnxtxt", "rgt"])
def test_convert_changes_nothing(extension):
    regraft("convert", "model.rgt", f"é copy.{extension}")
    assert regraft("diff", "model.rgt", f"é copy.{extension}").stdout == "no differences\n"


@pytest.mark.parametrize(
    ("flag", "text", "by_default"),
    [("--constants", "9, 10", False), ("--metadata", "dense", False), ("--no-types", "product: f32[N,5]", True)],
)
def test_dump_flags(flag, text, by_default):
    assert (text in regraft("dump", "model.rgt").stdout) == by_default
    assert (text in regraft("dump", "model.rgt", flag).stdout) != by_default


def test_a_full_dump_reads_back():
    Path("dump.rgt").write_text(regraft("dump", "model.rgt", "--constants").stdout)
    regraft("diff", "model.rgt", "dump.rgt")


def test_diff_names_what_differs():
    Path("other.rgt").write_text(Path("model.rgt").read_text().replace("Neg", "Abs"))
    assert "Abs" in regraft("diff", "model.rgt", "other.rgt", status=1).stdout


def test_diff_can_ignore_where_constants_are():
    loop = "graph(xs: f32[T]) {{ y = Loop() {{ slice xs -> x  {}  stack Mul(x, k) -> y }} return y }}"
    Path("outer.rgt").write_text(loop.format("invariant f32{2} -> k"))
    Path("inner.rgt").write_text(loop.format("k = f32{2}"))
    regraft("diff", "outer.rgt", "inner.rgt", status=1)
    regraft("diff", "outer.rgt", "inner.rgt", "--ignore-constant-placement")


def test_match_lists_matches_or_the_nearest_miss():
    assert regraft("match", "model.rgt", "Add(MatMul(x, w), b) where rank(w) == 2").stdout.startswith("1 match\n")
    miss = regraft("match", "model.rgt", "Add(MatMul(x, w), b) where rank(w) == 3", status=1)
    assert re.search(r"nearest miss: .*rank\(w\)", miss.stdout)
    Path("mine.rules").write_text(RULE)
    assert regraft("match", "model.rgt", "--plugin", "mine.rules").stdout.startswith("add-to-sum: 1 match\n")


def test_every_listed_name_can_be_chosen():
    Path("mine.rules").write_text(RULE)
    listing = regraft("passes", "--plugin", "mine.rules").stdout
    names = re.findall(r"^(?:    )?([\w-]+)(?: \(.*\))?$", listing, re.MULTILINE)
    assert {"dead-code", "mine", "add-to-sum"} <= set(names)
    assert ops_after("--plugin", "mine.rules", "--skip", ",".join(names)) == "Add Identity MatMul Neg"


@pytest.mark.parametrize(("terminal", "flags", "shown"), [(True, [], True), (True, ["-q"], False), (False, [], False)])
def test_progress_shows_only_on_a_terminal(terminal, flags, shown):
    """A long chain keeps the run going; it is paused, so that it lasts long enough on any machine."""
    chain = "\n".join(f"v{k + 1} = Identity(Tanh(v{k}))" for k in range(30_000))
    Path("model.rgt").write_text(f"graph(v0: f32[2]) {{ {chain} return v30000 }}")
    reader, writer = pty.openpty() if terminal else os.pipe()
    with subprocess.Popen(
        [BINARY, "optimize", "model.rgt", "out.onnx", *flags], stdout=subprocess.DEVNULL, stderr=writer
    ) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.02)
    os.write(writer, b"end")
    assert (b"rewrites" in os.read(reader, 1 << 16)) == shown
    os.close(reader)
    os.close(writer)
