"""Rules, passes and ops. Defining one changes nothing: it counts where it, or its file, is named as a plugin."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from regraft import _core
from regraft._errors import UsageError
from regraft._patterns import spell_pattern
from regraft._terms import Op

Function = Callable[..., Any]
GraphFunction = Callable[[_core.Graph, _core.Patch], object]
_Function = TypeVar("_Function", bound=Function)

if TYPE_CHECKING:
    Names = str | Iterable[str]
    Guards = str | Function | Iterable[str | Function]

# A plugin file's list of what it has defined, which holds those that it gives no name of their own too.
_DEFINED = "__regraft_definitions__"


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return frame


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _name_of(function: Function) -> str:
    name = getattr(function, "__name__", "").strip("_").replace("_", "-")
    if not name or name == "<lambda>":
        raise UsageError("this function has no name to give to its rule or pass; add name=...")
    return name


def _summary_of(function: Function | None) -> str:
    return (function.__doc__ or "").strip().partition("\n")[0] if function else ""


def _by_position(function: Function, pattern: str) -> tuple[Function, list[str]]:
    """The function in a form that takes all its arguments by position, and their names."""
    import inspect

    parameters = list(inspect.signature(function).parameters.values())
    # As in `lambda x, factor=factor: ...`.
    words = {"root", "patch", *re.findall(r"\w+", pattern)}
    while parameters and parameters[-1].default is not parameters[-1].empty and parameters[-1].name not in words:
        parameters.pop()
    if all(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters):
        return function, [parameter.name for parameter in parameters]

    def spread(*arguments: Any) -> Any:
        positional: list[Any] = []
        named: dict[str, Any] = {}
        for parameter, argument in zip(parameters, arguments, strict=True):
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += argument or []
            elif parameter.kind is parameter.VAR_KEYWORD:
                named |= argument or {}
            elif parameter.kind is parameter.KEYWORD_ONLY:
                named[parameter.name] = argument
            else:
                positional.append(argument)
        return function(*positional, **named)

    return spread, [parameter.name for parameter in parameters]


class Definition:
    """Something that a plugin holds."""

    def __init__(self) -> None:
        frame = _caller()
        self.file = frame.f_code.co_filename
        frame.f_globals.get(_DEFINED, []).append(self)

    def add_to(self, plugin: _core.Plugin) -> None:
        raise NotImplementedError


if TYPE_CHECKING:
    OnePlugin = str | os.PathLike[str] | ModuleType | Definition
    Plugins = OnePlugin | Iterable[OnePlugin]


class Rule:
    """Rule text, and the functions that stand for the parts that it lacks."""

    def __init__(self, name: str, match: str | Function, where: Guards, replace: str | Function) -> None:
        frame = _caller()
        self.file, self.line = frame.f_code.co_filename, frame.f_lineno
        pattern, self.results = (match, []) if isinstance(match, str) else spell_pattern(match)
        guards = [where] if isinstance(where, str) or callable(where) else list(where)
        # A part may end in a comment.
        parts = [f"rule {name} match {pattern}", *(f"where {guard}" for guard in guards if isinstance(guard, str))]
        parts += [f"replace {replace}"] if isinstance(replace, str) else []
        self.text = "".join(part + ("\n" if "#" in part else " ") for part in parts)
        self.guards = [
            (*_by_position(guard, pattern), getattr(guard, "__name__", "function"))
            for guard in guards
            if callable(guard)
        ]
        self.replacement = _by_position(replace, pattern) if callable(replace) else None
        _core.check_rule(self)


class _Ordered(Definition):
    def __init__(self, name: str, summary: str, after: Names, before: Names, default: bool) -> None:
        super().__init__()
        self.name = name
        self.summary = summary
        self.after = _names(after)
        self.before = _names(before)
        self.default = bool(default)


class Pass(_Ordered):
    """Rules under one name. With `default=False` it runs only when `passes` names it."""

    def __init__(
        self, name: str, summary: str = "", *, after: Names = (), before: Names = (), default: bool = True
    ) -> None:
        super().__init__(name, summary, after, before, default)
        self.rules: list[Rule] = []

    def add_rule(self, name: str, match: str | Function, replace: str | Function, *, where: Guards = ()) -> Pass:
        """Each part is rule text or a function."""
        self.rules.append(Rule(name, match, where, replace))
        return self

    def rule(
        self, match: str | Function, *, where: Guards = (), name: str | None = None
    ) -> Callable[[_Function], _Function]:
        """Adds a rule whose replacement is the decorated function."""

        def decorate(replace: _Function) -> _Function:
            self.add_rule(name or _name_of(replace), match, replace, where=where)
            return replace

        return decorate

    def add_to(self, plugin: _core.Plugin) -> None:
        plugin.add_rule_pass(self)


def rule(
    match: str | Function,
    *,
    where: Guards = (),
    name: str | None = None,
    after: Names = (),
    before: Names = (),
    default: bool = True,
) -> Callable[[Function], Pass]:
    """Makes a pass of one rule, whose replacement is the decorated function."""

    def decorate(replace: Function) -> Pass:
        made = Pass(name or _name_of(replace), _summary_of(replace), after=after, before=before, default=default)
        return made.add_rule(made.name, match, replace, where=where)

    return decorate


class RuleText(Definition):
    """What a rule file would hold. Unless the text names its pass, that is `name`."""

    def __init__(self, name: str, text: str) -> None:
        super().__init__()
        self.name = name
        self.text = text
        self.add_to(_core.Plugin(self.file))

    def add_to(self, plugin: _core.Plugin) -> None:
        plugin.add_rule_text(self.text, f"{self.name}.rules")


class GraphPass(_Ordered):
    """What `graph_pass` makes."""

    function: GraphFunction
    repeat: bool

    def add_to(self, plugin: _core.Plugin) -> None:
        plugin.add_graph_pass(self, self.function, self.repeat)


@overload
def graph_pass(function: GraphFunction, /) -> GraphPass: ...
@overload
def graph_pass(
    *, name: str | None = None, after: Names = (), before: Names = (), default: bool = True, repeat: bool = False
) -> Callable[[GraphFunction], GraphPass]: ...
def graph_pass(
    function: GraphFunction | None = None,
    /,
    *,
    name: str | None = None,
    after: Names = (),
    before: Names = (),
    default: bool = True,
    repeat: bool = False,
) -> Any:
    """Makes a pass of a function of the graph and a patch. It runs once, or with `repeat` until it changes nothing."""

    def decorate(function: GraphFunction) -> GraphPass:
        made = GraphPass(name or _name_of(function), _summary_of(function), after, before, default)
        made.function, made.repeat = function, bool(repeat)
        return made

    return decorate(function) if function else decorate


class OpDefinition(Definition, Op):
    """What `define_op` makes. Calling it describes a node, as `op.Relu` does."""

    def __init__(self, name: str, infer: Function, version: int | None) -> None:
        Definition.__init__(self)
        Op.__init__(self, name)
        self._infer = infer
        self._kernel: Function | None = None
        self._cost: Function | None = None
        self._version = version
        self.add_to(_core.Plugin(self.file))

    def kernel(self, function: _Function) -> _Function:
        """Decorates the function that computes the results from NumPy arrays."""
        self._kernel = function
        return function

    def cost(self, function: _Function) -> _Function:
        """Decorates the function that counts the multiply-adds from the operands' shapes."""
        self._cost = function
        return function

    def add_to(self, plugin: _core.Plugin) -> None:
        plugin.add_op(self.names[0], self._infer, self._kernel, self._cost)
        if self._version is not None:
            plugin.set_opset(self.names[0].rpartition("::")[0], self._version)


def define_op(name: str, *, version: int | None = None) -> Callable[[Function], OpDefinition]:
    """Defines "domain::Op" by its inference: a function from operands and attributes to the results' types."""
    return lambda infer: OpDefinition(name, infer, version)


def _definitions_in(module: ModuleType) -> list[Definition]:
    found = [*getattr(module, _DEFINED, []), *(item for item in vars(module).values() if isinstance(item, Definition))]
    if not found:
        raise UsageError(f"{module.__file__} defines no rule, pass or op; a rule starts with @regraft.rule(PATTERN)")
    return list(dict.fromkeys(found))


def load_file(path: str, plugin: _core.Plugin) -> None:
    from pathlib import Path

    file = Path(path).absolute()
    module = ModuleType(f"regraft_plugin_{file.stem}")
    vars(module).update({"__file__": str(file), _DEFINED: []})
    # Dataclasses and pickling look a module up by its name, and a plugin may import the files beside it.
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(file.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    for definition in _definitions_in(module):
        definition.add_to(plugin)


def listed(plugins: object) -> list[object]:
    return list(plugins) if isinstance(plugins, Iterable) and not isinstance(plugins, str) else [plugins]


def split_plugins(plugins: Plugins) -> tuple[list[_core.Plugin], list[str]]:
    """Those that are in memory, and the files."""
    definitions: list[Definition] = []
    files: list[str] = []
    for item in listed(plugins):
        if isinstance(item, Definition):
            definitions.append(item)
        elif isinstance(item, ModuleType):
            definitions += _definitions_in(item)
        elif isinstance(item, (str, os.PathLike)):
            files.append(os.fspath(item))
        else:
            raise TypeError(f"a plugin is a path, a module, a pass or an op's definition, not {type(item).__name__}")
    by_file: dict[str, _core.Plugin] = {}
    for definition in dict.fromkeys(definitions):
        definition.add_to(by_file.setdefault(definition.file, _core.Plugin(definition.file)))
    return list(by_file.values()), files
