"""Makes a valid model from a seed, with inputs that it accepts and the options to optimize it with."""

import contextlib
import itertools
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import regraft
from onnx import ModelProto, numpy_helper
from onnx.shape_inference import InferenceError

from tests.differential.support import ONNX_RUNTIME, Failure, Feed, all_nodes, make_feeds, run
from tests.goldens import pick_golden
from tests.isolated import DIED, Isolated
from tests.random_graphs import graphs
from tests.random_graphs.cells import NEAR_MISSES, Spelling
from tests.random_graphs.comparing import is_finite
from tests.random_graphs.elements import element_model
from tests.random_graphs.layouts import transposed_model
from tests.random_graphs.models import choosing_model, random_model, transposed_scan
from tests.random_graphs.mutations import Mutator

REGRAFT = Isolated()
FAMILIES = ["golden"] * 11 + ["general"] * 3 + ["elements"] * 2 + ["choices", "layouts", "cells", "scans"]
OPSETS = [11, 13, 14, 17, 18, 18, 20, 21, 21, 23, 23, 24]
PASSES_ON_REQUEST = ["unroll-loops", "group-norms", "norm-weights"]
# The passes remove much that the writer of IR must handle, and only the last route tries the reader.
ROUTES = [("optimize",), ("optimize",), ("convert",), ("convert", "optimize")]
UNDEFINED_ON_NAN = {"ArgMax", "ArgMin", "DynamicQuantizeLinear", "Hardmax", "QuantizeLinear", "TopK"}
MAX_ELEMENTS = 100_000
# What an edit raises where it does not suit the model.
MISFITS = (LookupError, OverflowError, ValueError, InferenceError, onnx.defs.SchemaError)
_file_numbers = itertools.count()


@dataclass
class Case:
    origin: str
    model: ModelProto
    feeds: list[Feed]
    options: dict[str, Any] = field(default_factory=dict)
    # The commands that make the IR, one after another.
    route: tuple[str, ...] = ("optimize",)
    # What ONNX Runtime gives for each feed.
    expected: list[list[Any]] = field(default_factory=list)


def new_path(folder: Path, suffix: str) -> Path:
    return folder / f"{next(_file_numbers)}{suffix}"


def saved(model: ModelProto, folder: Path) -> Path:
    path = new_path(folder, ".onnx")
    path.write_bytes(model.SerializeToString())
    return path


def _base(family: str, source: random.Random) -> tuple[str, ModelProto, dict[str, Any]]:
    seed = source.getrandbits(32)
    if family == "cells":
        return family, Spelling(seed, source.choice(["", "", *NEAR_MISSES])).model, {}
    if family != "golden":
        make = {"general": random_model, "elements": element_model, "choices": choosing_model}
        make |= {"layouts": transposed_model, "scans": transposed_scan}
        return family, make[family](seed), {}
    golden = pick_golden(seed)
    options: dict[str, Any] = {
        key: golden.settings[key].replace(" ", "") for key in golden.settings.keys() & {"forbid"}
    }
    text, stated = golden.text, re.match(r"opset (\d+)\n", golden.text)
    if not stated:
        text = f"opset {source.choice(OPSETS)}\n{text}"
    elif source.random() < 0.5:
        # Its ops are then lowered by the run that is checked, and not on the way to the original.
        text, options["opset"] = text[stated.end() :], int(stated[1])
    return golden.name, regraft.parse(text).to_onnx(), options


def _mutated(model: ModelProto, count: int, source: random.Random) -> ModelProto:
    graphs.forget_types(model)
    types = graphs.inferred_types(model)
    for _ in range(10 * count):
        mutant = graphs.copy_of(model)
        with contextlib.suppress(*MISFITS), np.errstate(all="ignore"):
            Mutator(mutant, types, source).mutate()
            if mutant != model:
                model, types, count = mutant, graphs.inferred_types(mutant), count - 1
        if count == 0:
            break
    return model


def _harsh(feed: Feed, numbers: np.random.Generator, *, finite: bool) -> Feed:
    """With ties, zeros and negative integers; or else with NaN, infinity and the ends of the narrow integer types."""

    def changed(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
            return value
        if value.dtype.kind == "f":
            picks = [0, 0, 1, -1, 0.5, -2.5, 4] if finite else [np.nan, np.inf, -np.inf]
        elif finite or value.itemsize > 2:
            picks = [-1, -2, -3, 5] if value.dtype.kind == "i" else [5, 100]
        else:
            picks = [np.iinfo(value.dtype).min, np.iinfo(value.dtype).max]
        share = 0.7 if finite else min(0.5, 1.5 / max(value.size, 1))
        return np.where(
            numbers.random(value.shape) < share, numbers.choice(picks, value.shape).astype(value.dtype), value
        )

    return {name: changed(value) for name, value in feed.items()}


def _feeds(model: ModelProto, source: random.Random) -> list[Feed]:
    feeds, numbers = list(make_feeds(model)), np.random.default_rng(source.getrandbits(32))
    feeds += [_harsh(feeds[k], numbers, finite=finite) for k in (0, 6) for finite in (True, False)]
    wants_finite = any(node.op_type in UNDEFINED_ON_NAN for node in all_nodes(model.graph))
    return [feed for feed in feeds if not wants_finite or is_finite(feed.values())]


def _feed_a_constant(case: Case, source: random.Random) -> None:
    """The model computes the same, but the optimizer no longer knows the value."""
    graph = case.model.graph
    inputs = {item.name for item in graph.input}
    if constants := [tensor for tensor in graph.initializer if tensor.name not in inputs]:
        tensor = source.choice(constants)
        graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        case.feeds = [feed | {tensor.name: numpy_helper.to_array(tensor)} for feed in case.feeds]
        graph.initializer.remove(tensor)


def _options(model: ModelProto, source: random.Random) -> dict[str, Any]:
    ops = sorted({node.op_type for node in all_nodes(model.graph)} - {"Constant"})
    others: list[dict[str, Any]] = [{"forbid": op} for op in source.sample(ops, min(len(ops), 1))]
    others += [{"passes": f"default,{source.choice(PASSES_ON_REQUEST)}"}, {"opset": source.choice([9, *OPSETS])}]
    others += [{"forbid": "RNN,GRU,LSTM"}] * ("Sigmoid" in ops)
    return source.choice(others) if source.random() < 0.15 else {}


def _draft(family: str, seed: int) -> Case | None:
    source = random.Random(seed)
    try:
        origin, model, options = _base(family, source)
        if count := source.choice([1, 1, 2, 2, 3, 5] if family == "golden" else [0, 0, 1, 2]):
            model = _mutated(model, count, source)
    except (regraft.Error, ValueError, InferenceError):
        return None
    case = Case(origin, model, _feeds(model, source), options or _options(model, source), source.choice(ROUTES))
    if source.random() < 0.1:
        _feed_a_constant(case, source)
    return case


def _with_declared_types(model: ModelProto) -> ModelProto:
    """What inference finds for the outputs and the bodies' interfaces, without the names that it makes up."""
    model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    for graph in graphs.all_graphs(model.graph):
        del graph.value_info[:]
        for item in [*graph.input, *graph.output]:
            for dim in item.type.tensor_type.shape.dim:
                if dim.dim_param.startswith("unk__"):
                    dim.Clear()
    return model


def _check(model: ModelProto) -> None:
    onnx.checker.check_model(model, full_check=True)


def checker_fault(model: ModelProto) -> Failure | None:
    return ONNX_RUNTIME.call(_check, model)


def _declare_ranks(case: Case) -> bool:
    """The checker wants the rank of each output. Returns whether the runs bear out all that is declared."""
    for item, values in zip(case.model.graph.output, zip(*case.expected, strict=True), strict=True):
        if not item.type.HasField("tensor_type"):
            continue
        shape = graphs.shape_of(item.type)
        if shape is None:
            if not any(value.size for value in values):
                return False
            shape = (None,) * max(value.ndim for value in values)
            item.type.CopyFrom(onnx.helper.make_tensor_type_proto(item.type.tensor_type.elem_type, shape))
        for value in values:
            sizes = zip(shape, value.shape, strict=False)
            fits = value.ndim == len(shape) and all(not isinstance(a, int) or a == b for a, b in sizes)
            if value.size > MAX_ELEMENTS or (value.size and not fits):
                return False
    return True


def _accepted(path: Path, feeds: list[Feed]) -> Iterator[tuple[Feed, list[Any]]]:
    """It gives up on a model that fails on its first few feeds, or often kills the runtime, as that is slow."""
    deaths, successes = 0, 0
    for number, feed in enumerate(feeds):
        outputs = run(path, feed)
        deaths += outputs is DIED
        if not isinstance(outputs, Failure):
            successes += 1
            yield feed, outputs
        elif deaths == 2 or (not successes and (number == 7 or "[ONNXRuntimeError] : 9" in outputs.message)):
            return


def completed(draft: Case, folder: Path) -> Case | None:
    """The case with its types declared and only the feeds that it accepts, unless it is not valid or accepts none."""
    model = ONNX_RUNTIME.call(_with_declared_types, draft.model)
    if isinstance(model, Failure):
        return None
    runs = list(_accepted(saved(model, folder), draft.feeds))
    feeds, expected = [feed for feed, _ in runs], [outputs for _, outputs in runs]
    case = Case(draft.origin, model, feeds, draft.options, draft.route, expected)
    return case if runs and _declare_ranks(case) and not checker_fault(model) else None


def make_case(seed: int, folder: Path) -> Case:
    source = random.Random(seed)
    while True:
        draft = REGRAFT.call(_draft, FAMILIES[seed % len(FAMILIES)], source.getrandbits(32))
        if isinstance(draft, Failure) and draft is not DIED:
            raise RuntimeError(f"seed {seed}: {draft.message}")
        if isinstance(draft, Case) and (case := completed(draft, folder)):
            return case
