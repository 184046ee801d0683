"""Patterns written as Python functions. Each is spelt as rule text, so the rule parser checks and builds it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from regraft import _core
from regraft._errors import UsageError
from regraft._terms import Call, Choice, NewPort, Output, Term

_OTHER_ATTRIBUTES = "**"


class Variable(Term):
    def __init__(self, name: str, suffix: str = "") -> None:
        self.name = name
        # "?" if it may be absent, and "..." for a run of operands.
        self.suffix = suffix


class PortValue(Term):
    def __init__(self, owner: Loop | If, is_inside: bool) -> None:
        self.owner = owner
        self.is_inside = is_inside


class _Port(NamedTuple):
    role: str
    # The input of a port that leads in, or the results of one that leads out.
    sources: tuple[Any, ...]
    value: PortValue
    options: Mapping[str, Any]
    # For `next`: the parameter that the result is fed back to.
    parameter: Term | None = None


class _Owner:
    def __init__(self, operand: Any) -> None:
        self.operand = operand
        self.ports: list[_Port] = []

    def _add(self, role: str, *sources: Any, is_inside: bool, **options: Any) -> Term:
        assert isinstance(self, (Loop, If))
        self.ports.append(_Port(role, sources, PortValue(self, is_inside), options))
        return self.ports[-1].value

    def invariant(self, value: Any) -> Term:
        return self._add("invariant", value, is_inside=True)

    def sources(self, *, is_inside: bool) -> list[Any]:
        """What the node reads of its bodies, or of its own graph."""
        found = [source for port in self.ports if port.value.is_inside != is_inside for source in port.sources]
        return found if is_inside else [self.operand, *found]


class Loop(_Owner):
    """In a pattern: a Loop with these ports, among others. Each method gives the port's parameter or its output."""

    def __init__(self, count: Any = None) -> None:
        super().__init__(count)

    def iteration(self) -> Term:
        return self._add("iteration", is_inside=True)

    def condition(self, start: Any = None) -> Term:
        return self._add("while", start, is_inside=True)

    def carry(self, initial: Any) -> Term:
        return self._add("carry", initial, is_inside=True)

    def slice(self, value: Any, *, axis: Any = 0, reverse: Any = 0) -> Term:
        return self._add("slice", value, is_inside=True, axis=axis, reverse=reverse)

    def next(self, parameter: Term, value: Any) -> Term:
        """What is fed back to a carry or a condition. Gives a carry's final value."""
        output = self._add("next", value, is_inside=False)
        self.ports[-1] = self.ports[-1]._replace(parameter=parameter)
        return output

    def stack(self, value: Any, *, axis: Any = 0, reverse: Any = 0) -> Term:
        return self._add("stack", value, is_inside=False, axis=axis, reverse=reverse)

    def concat(self, value: Any, *, axis: Any = 0, reverse: Any = 0) -> Term:
        return self._add("concat", value, is_inside=False, axis=axis, reverse=reverse)

    def last(self, value: Any) -> Term:
        return self._add("last", value, is_inside=False)


class If(_Owner):
    """In a pattern: an If. An invariant's parameter stands for that of either branch."""

    def branch(self, then: Any, otherwise: Any) -> Term:
        return self._add("branch", then, otherwise, is_inside=False)


def _sources(item: object) -> Iterable[object]:
    if isinstance(item, Call):
        return item.operands
    if isinstance(item, Choice):
        return item.options
    if isinstance(item, _Owner):
        return [*item.sources(is_inside=False), *item.sources(is_inside=True)]
    return [item.call] if isinstance(item, Output) else [item.owner] if isinstance(item, PortValue) else []


def _loop_around(item: object) -> Loop | None:
    """The Loop whose parameters the item is computed from, if any."""
    if isinstance(item, PortValue) and item.is_inside:
        return item.owner if isinstance(item.owner, Loop) else None
    sources = item.sources(is_inside=False) if isinstance(item, _Owner) else _sources(item)
    return next(filter(None, map(_loop_around, sources)), None)


def _quoted(name: str) -> str:
    return f"`{name}`"


class _Block:
    """The statements of one graph, each a list of lines and of the blocks within it."""

    def __init__(self) -> None:
        self.statements: list[list[str | _Block]] = []
        # The ids of the terms that have a statement here.
        self.stated: set[int] = set()

    def words(self) -> Iterator[str]:
        for statement in self.statements:
            for part in statement:
                yield from part.words() if isinstance(part, _Block) else [part]


class _Speller:
    def __init__(self, results: Iterable[Term]) -> None:
        self.top = _Block()
        self._uses: Counter[int] = Counter()
        self._bodies: dict[_Owner, _Block] = {}
        self._generated: dict[int, str] = {}
        for result in results:
            self._count(result)

    def _count(self, item: object) -> None:
        self._uses[id(item)] += 1
        if self._uses[id(item)] == 1:
            for source in _sources(item):
                self._count(source)

    def name_of(self, term: Term) -> str:
        return term.name or self._generated.setdefault(id(term), f"_{len(self._generated) + 1}")

    def _typed_name(self, term: Term) -> str:
        return _quoted(self.name_of(term)) + (f": {term.type}" if term.type else "")

    def _home(self, item: object, reader: _Block) -> _Block:
        loop = _loop_around(item)
        return self._open(loop, reader) if loop else reader

    def value(self, item: Any, reader: _Block) -> str:
        if item is None or item is ...:
            return "_" if item is None else "..."
        if isinstance(item, (int, float, list, tuple)) and not hasattr(item, "dtype"):
            return repr(list(item) if isinstance(item, tuple) else item)
        if not isinstance(item, Term):
            return _core.spell_tensor(item)
        if isinstance(item, Variable):
            name = "" if item.name == "_" and item.suffix == "..." else _quoted(self.name_of(item))
            return name + item.suffix + (f": {item.type}" if item.type else "")
        if isinstance(item, PortValue):
            self._open(item.owner, reader)
        elif isinstance(item, Output):
            self._state(item.call, item.call.outputs, reader)
        elif item.name or item.type or self._uses[id(item)] > 1:
            self._state(item, [item], reader)
        else:
            return self._expression(item, reader)
        return _quoted(self.name_of(item))

    def _state(self, term: Term, outputs: Iterable[Term], reader: _Block) -> None:
        home = self._home(term, reader)
        if id(term) not in home.stated:
            home.stated.add(id(term))
            expression = self._expression(term, home)
            home.statements.append([f"{', '.join(map(self._typed_name, outputs))} = {expression}"])

    def _expression(self, term: Term, home: _Block) -> str:
        if isinstance(term, Choice):
            return f"({' | '.join(self.value(option, home) for option in term.options)})"
        if not isinstance(term, Call) or isinstance(term, NewPort):
            raise UsageError("new_port belongs in a replacement; a pattern has the methods of regraft.Loop")
        ops = term.ops[0] if len(term.ops) == 1 else f"{{{' | '.join(term.ops) or '*'}}}"
        arguments = [self.value(operand, home) for operand in term.operands]
        arguments += [self._attribute(term.ops, name, value) for name, value in term.attributes.items()]
        return f"{ops}{'?' if term.is_optional else ''}({', '.join(arguments)})"

    def _attribute(self, ops: tuple[str, ...], name: str, value: Any) -> str:
        if name == _OTHER_ATTRIBUTES:
            return "**" + ("" if value.name == "_" else _quoted(value.name))
        if value is None or isinstance(value, Variable):
            return f"{name}={self.value(value, self.top)}"
        return f"{name}={_core.spell_attribute(ops[0] if ops else '', name, value)}"

    def _port(self, port: _Port, graph: _Block) -> str:
        value = _quoted(self.name_of(port.value))
        source = " ".join(self.value(source, graph) for source in port.sources)
        options = "".join(f", {self._attribute((), name, option)}" for name, option in port.options.items())
        if port.parameter is None:
            return f"{port.role} {source} -> {value}{options}"
        is_carry = any(other.value is port.parameter and other.role == "carry" for other in port.value.owner.ports)
        return f"next {_quoted(self.name_of(port.parameter))} = {source}" + (f" -> {value}" if is_carry else "")

    def _open(self, owner: Loop | If, reader: _Block) -> _Block:
        """States the node, if that is not done yet, and gives its first body."""
        if owner in self._bodies:
            return self._bodies[owner]
        home = self._home(owner, reader)
        operand = "" if owner.operand is None else self.value(owner.operand, home)
        entries = [self._port(port, home) for port in owner.ports if port.value.is_inside]
        exits = [port for port in owner.ports if not port.value.is_inside]
        body = self._bodies[owner] = _Block()
        statement: list[str | _Block] = []
        if isinstance(owner, Loop):
            statement += [f"Loop({operand}) {{", *entries, body, *(self._port(port, body) for port in exits)]
        else:
            statement += [f"{', '.join(self._typed_name(port.value) for port in exits)} = If({operand}) {{", *entries]
            for index, (word, block) in enumerate([("then", body), ("else", _Block())]):
                results = ", ".join(self.value(port.sources[index], block) for port in exits)
                statement += [f"{word} {{", block, f"return {results} }}"]
        home.statements.append([*statement, "}"])
        return body


def spell_pattern(function: Callable[..., Any]) -> tuple[str, list[str]]:
    """The rule text of the pattern that the function returns, and the names of its results."""
    import inspect

    operands: list[Variable] = []
    attributes: dict[str, Variable] = {}
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            operands.append(Variable(name, "..."))
        elif parameter.kind is parameter.VAR_KEYWORD:
            attributes[_OTHER_ATTRIBUTES] = Variable(name)
        elif parameter.kind is parameter.KEYWORD_ONLY:
            attributes[name] = Variable(name, "?" if parameter.default is None else "")
        else:
            operands.append(Variable(name, "?" if parameter.default is None else ""))

    returned = function(*operands, **attributes)
    results = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    if not results or not all(isinstance(result, Term) and not isinstance(result, Variable) for result in results):
        raise UsageError(f"the pattern {function.__name__} must return what an op or a port gives, or a tuple of those")
    if len(results) == 1 and not results[0].name and "y" not in parameters:
        results[0].named("y")
    speller = _Speller(results)
    for result in results:
        speller.value(result.named(speller.name_of(result)), speller.top)
    return " ".join(speller.top.words()), [result.name for result in results]


def pattern_text(pattern: str | Callable[..., Any]) -> str:
    return pattern if isinstance(pattern, str) else spell_pattern(pattern)[0]
