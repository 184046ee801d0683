"""with_onnxscript.py IN OUT prints the seconds spent rewriting, and those with reading and writing."""

import sys
import time
from pathlib import Path
from typing import Any

import onnx_ir as ir
from onnxscript.rewriter import pattern, rewrite


def is_two(_: Any, c: Any, **others: Any) -> bool:
    tensor = ir.convenience.get_const_tensor(c)
    return tensor is not None and len(tensor.shape) == 0 and bool(tensor.numpy() == 2)


rules = pattern.RewriteRuleSet(
    [
        pattern.RewriteRule(lambda op, x, t: op.Cast(x, to=t), lambda op, x, t: x, lambda _, x, t: x.dtype == t.value),
        pattern.RewriteRule(lambda op, x, c: op.Pow(x, c), lambda op, x, c: op.Mul(x, x), is_two),
        pattern.RewriteRule(
            lambda op, x, d: op.Mul(x, op.Reciprocal(d)),
            lambda op, x, d: op.Div(x, d),
            lambda _, x, d: x.dtype is not None and x.dtype.is_floating_point(),
        ),
    ],
    commute=True,
)

source, result = sys.argv[1:]
start = time.perf_counter()
model = ir.load(source)
loaded = time.perf_counter()
rewrite(model, rules)
rewritten = time.perf_counter()
ir.save(model, result, external_data=f"{Path(result).name}.data" if Path(f"{source}.data").exists() else None)
print(rewritten - loaded, time.perf_counter() - start)
