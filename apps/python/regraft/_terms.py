"""Descriptions of values. The same ones spell a pattern, a replacement and the nodes that a patch adds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from regraft import _core

if TYPE_CHECKING:
    from regraft._core import TypeLike

_Self = TypeVar("_Self", bound="Term")


class Term:
    """A value that is yet to be matched or made."""

    name: str | None = None
    type: TypeLike | None = None
    # Keeps NumPy from taking `array | term` for itself.
    __array_ufunc__ = None

    def named(self: _Self, name: str) -> _Self:
        """In a pattern, lets guards and replacements ask for the value. A new value gets the name."""
        self.name = name
        return self

    def typed(self: _Self, type: TypeLike) -> _Self:
        """In a pattern, a type that the value must have. Otherwise, that of a result of an op with no inference."""
        self.type = type
        return self

    def __or__(self, other: object) -> Choice:
        return Choice(self, other)

    def __ror__(self, other: object) -> Choice:
        return Choice(other, self)


class Choice(Term):
    def __init__(self, *options: object) -> None:
        self.options = options


class Call(Term):
    """A node, and its output if it has just one."""

    # One for each output, if the number was given.
    outputs: tuple[Output, ...] = ()
    is_optional = False

    def __init__(self, ops: tuple[str, ...], operands: tuple[Any, ...], attributes: Mapping[str, Any]) -> None:
        self.ops = ops
        self.operands = operands
        self.attributes = attributes


class Output(Term):
    def __init__(self, call: Call, index: int) -> None:
        self.call = call
        self.index = index


class NewPort(Call):
    pass


class Op:
    """Calling it describes a node: operands first, and attributes by name."""

    def __init__(self, *names: str) -> None:
        self.names = names

    @overload
    def __call__(self, /, *operands: Any, outputs: None = None, **attributes: Any) -> Call: ...
    @overload
    def __call__(self, /, *operands: Any, outputs: int, **attributes: Any) -> tuple[Output, ...]: ...
    def __call__(self, /, *operands: Any, outputs: int | None = None, **attributes: Any) -> Any:
        call = Call(self.names, operands, attributes)
        if outputs is None:
            return call
        call.outputs = tuple(Output(call, index) for index in range(outputs))
        return call.outputs

    def optional(self, /, *operands: Any, **attributes: Any) -> Call:
        """In a pattern: this node, or else its first operand."""
        call = Call(self.names, operands, attributes)
        call.is_optional = True
        return call

    def __or__(self, other: Op) -> Op:
        return Op(*self.names, *other.names)


class Ops:
    """`op.Relu` is a standard op, `op["com.example::Op"]` any op by name, and `op.any` matches every op."""

    any = Op()

    def __getitem__(self, name: str) -> Op:
        _core.check_op(name)
        return Op(name)

    def __getattr__(self, name: str) -> Op:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, self[name])
        return self[name]


op = Ops()


def new_port(
    role: Literal["slice", "stack", "concat", "last"], value: Any, *, axis: int = 0, reverse: int = False
) -> Term:
    """In a replacement: the parameter or the output of a port that is added to the matched Loop."""
    return NewPort((role,), (value,), {"axis": axis, "reverse": reverse})
