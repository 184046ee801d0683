"""Transforms and optimizes neural-network graphs."""

from regraft._core import Dim, Graph, Model, Node, Patch, Port, Type, Value
from regraft._core import version as __version__
from regraft._elements import ElementType
from regraft._errors import Decline, Error, StaleError, UsageError, VerificationError
from regraft._jobs import Report, convert, load, optimize, parse, verify
from regraft._patterns import If, Loop
from regraft._pictures import dump
from regraft._plugins import GraphPass, OpDefinition, Pass, RuleText, define_op, graph_pass, rule
from regraft._running import Stats, run, stats
from regraft._terms import Term, new_port, op
from regraft._verification import Verification

__all__ = [
    "Decline",
    "Dim",
    "ElementType",
    "Error",
    "Graph",
    "GraphPass",
    "If",
    "Loop",
    "Model",
    "Node",
    "OpDefinition",
    "Pass",
    "Patch",
    "Port",
    "Report",
    "RuleText",
    "StaleError",
    "Stats",
    "Term",
    "Type",
    "UsageError",
    "Value",
    "Verification",
    "VerificationError",
    "__version__",
    "convert",
    "define_op",
    "dump",
    "graph_pass",
    "load",
    "new_port",
    "op",
    "optimize",
    "parse",
    "rule",
    "run",
    "stats",
    "verify",
]
