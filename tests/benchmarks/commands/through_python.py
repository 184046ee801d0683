"""usage: through_python.py COMMAND MODEL OTHER"""

import sys
from collections.abc import Callable

import regraft

command, model, other = sys.argv[1:]
CALLS: dict[str, Callable[[], object]] = {
    "start-up": lambda: None,
    "optimize": lambda: regraft.optimize(model, other),
    "convert": lambda: regraft.convert(model, other),
    "text": lambda: regraft.dump(model, format="text"),
    "json": lambda: regraft.dump(model, format="json"),
    "dot": lambda: regraft.dump(model, format="dot"),
    "mermaid": lambda: regraft.dump(model, format="mermaid"),
    "stats": lambda: regraft.stats(model),
    "match": lambda: regraft.load(model).find(other),
    "diff": lambda: regraft.load(model).diff(regraft.load(other)),
    "run": lambda: regraft.run(model),
    "verify": lambda: regraft.verify(model, other),
}
CALLS[command]()
