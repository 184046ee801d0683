"""The rules of three.rules, with each pattern, guard and replacement a Python function."""

import regraft
from regraft import Term, Value, op

three = regraft.Pass("three")


@three.rule(lambda x, t: op.Cast(x, to=t), where=lambda x, t: x.dtype == t)
def same_type_cast(x: Value) -> Value:
    return x


@three.rule(lambda x, c: op.Pow(x, c), where=lambda c: c.rank == 0 and c.splat == 2)
def square(x: Value) -> Term:
    return op.Mul(x, x)


@three.rule(lambda x, d: op.Mul(x, op.Reciprocal(d)), where=lambda x: x.dtype is not None and x.dtype.is_float)
def times_reciprocal(x: Value, d: Value) -> Term:
    return op.Div(x, d)
