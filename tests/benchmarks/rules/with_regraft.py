"""with_regraft.py PLUGIN IN OUT prints the seconds spent rewriting, and those with reading and writing."""

import sys
import time

import regraft

plugin, source, result = sys.argv[1:]
start = time.perf_counter()
model, report = regraft.optimize(source, result, plugins=plugin, passes="three")
print(report.phases["passes"], time.perf_counter() - start)
