"""Models in the text form."""

from pathlib import Path

# A loop with every kind of edge, and a branch in its body.
NESTED = """\
opset 18
graph(n: i64, xs: f32[steps,4], h0: f32[4], flip: bool) {
  w = f32[4,4]{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
  start = Abs(h0)
  h_end, ys = Loop(n) @{name="scan"} {
    carry start -> h
    slice xs -> x, axis=0, reverse
    invariant w -> w
    invariant flip -> flip
    mixed = MatMul(h, w) @{name="dense"}
    less = Sub(mixed, x)
    picked = If(flip) {
      invariant less -> v
      then { negated = Neg(v) return negated }
      else { return v }
    }
    h_next = Tanh(picked)
    next h = h_next -> h_end
    stack h_next -> ys, axis=0
  }
  y = Softmax(ys, axis=0)
  return y, h_end
}
"""

# Each is short enough not to be clipped, and holds no backslash before a letter that an escape could be taken for.
PRINTABLE_NAMES = [
    'a"b\'c"]; x -> y [',
    "<script>hacked=1</script>",
    "<img src=x onerror=hacked=1>",
    "</title></svg></style>",
    "&amp; &#60; &lt #35; #quot;",
    "\\N \\G \\l \\\\ \\",
    "]]> --> <!-- {a|b} >",
    "end",
    "subgraph",
    "direction TB",
    "style a fill:#f00;",
    "%%{init: {}}%% %% c",
    "`**b** _i_ [l](u)`",
    "1. $$x$$ fa:fa-car www.a.bc",
    "{} {0} %s %n",
    "名前 ünï 🙂 ﬂ°°60¶ß",
]
# The bytes, and how a picture shows them.
ODD_NAMES = {
    b"two\nlines\tand\r": "two\\nlines\\tand\\x0d",
    b"\x00\x1b[31m\x7f": "\\x00\\x1b[31m\\x7f",
    b"\xff\xc3(\xed\xa0\x80": "\\xff\\xc3(\\xed\\xa0\\x80",
    "\u202e\uffff".encode(): "\\xe2\\x80\\xae\\xef\\xbf\\xbf",
}
SHOWN_NAMES = {name.encode(): name for name in PRINTABLE_NAMES} | ODD_NAMES


def escaped(name: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in name)


def hostile(names: list[bytes]) -> str:
    """Each name is that of an input, a size, a loop, a port, an op, a node and an attribute, and is metadata too."""
    inputs, loops, outputs = [], [], []
    for k, name in enumerate(map(escaped, names)):
        inputs.append(f"`{name}`: f32[`{name}`,2]")
        loops.append(f"""
          ys{k} = Loop() @{{name="{name}"}} {{
            slice `{name}` -> `{name}`, axis=0
            y: f32[2] = `d::{name}`(`{name}`, `{name}`="{name}") @{{name="{name}", "onnx.prop.{name}"="{name}"}}
            stack y -> ys{k}, axis=0
          }}""")
        outputs.append(f"ys{k}")
    return f'opset 18\nopset "d" 1\ngraph({", ".join(inputs)}) {{{"".join(loops)}\nreturn {", ".join(outputs)}\n}}'


def saved(text: str, name: str = "model.rgt") -> str:
    Path(name).write_text(text)
    return name
