"""Element types, which compare with their names and with NumPy's types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from regraft import _core

if TYPE_CHECKING:
    import numpy as np

_NUMPY_NAMES = {
    "bf16": "bfloat16",
    "c64": "complex64",
    "c128": "complex128",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    "string": "object",
    "bool": "bool",
}


class _Facts(NamedTuple):
    name: str
    bits: int
    is_float: bool
    is_integer: bool

    @property
    def numpy_name(self) -> str:
        kinds = {"f": "float", "i": "int", "u": "uint"}
        return _NUMPY_NAMES.get(self.name) or kinds[self.name[0]] + self.name[1:].replace("e", "_e")


_FACTS = {number: _Facts(*facts) for number, *facts in _core.element_types()}  # type: ignore[arg-type]
_NUMBERS = {name: number for number, facts in _FACTS.items() for name in (facts.name, facts.numpy_name)}
_BY_DTYPE: dict[object, int] = {}


def _number_of(wanted: Any) -> int:
    if isinstance(wanted, int):
        return int(wanted)
    if isinstance(wanted, str):
        if wanted not in _NUMBERS:
            raise ValueError(f"'{wanted}' is not an element type: {', '.join(facts.name for facts in _FACTS.values())}")
        return _NUMBERS[wanted]
    # A dtype is slow to give its name.
    if wanted not in _BY_DTYPE:
        import numpy as np

        dtype = np.dtype(wanted)
        _BY_DTYPE[wanted] = _number_of("string" if dtype.kind in "OSUT" else dtype.name)
    return _BY_DTYPE[wanted]


class ElementType(int):
    """ONNX's number for a type. `ElementType("f32")` equals `"f32"`, `np.float32` and 1, and serves as a dtype."""

    __slots__ = ()

    def __new__(cls, wanted: Any) -> ElementType:
        return super().__new__(cls, _number_of(wanted))

    @property
    def _facts(self) -> _Facts:
        return _FACTS.get(int(self)) or _Facts(f"type {int(self)}", 0, False, False)

    @property
    def name(self) -> str:
        return self._facts.name

    @property
    def bits(self) -> int:
        return self._facts.bits

    @property
    def is_float(self) -> bool:
        return self._facts.is_float

    @property
    def is_integer(self) -> bool:  # type: ignore[override, unused-ignore]
        return self._facts.is_integer

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type. Those that NumPy lacks, such as bf16 and i4, need the package ml_dtypes."""
        import numpy as np

        name = self._facts.numpy_name
        if name in np.sctypeDict:
            return np.dtype(name)
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)

    def __eq__(self, other: object) -> bool:
        is_type = isinstance(other, (int, str, type)) or hasattr(other, "kind")
        return is_type and int(self) == _number_of(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__

    def __repr__(self) -> str:
        return self.name
