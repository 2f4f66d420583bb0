"""A model whose names would break a careless report."""

import onnx
from onnx.helper import make_node
from runner import make_model

NAMES = [
    "<img src=x onerror='window.broken=1'>",
    "</script><script>window.broken=1</script>",
    "</noscript></pre><!--<script>",
    "\"'\\ &amp; {{json}} {{text}} %s%n",
    "\x1b[2J\x07\r\n\t\u009b\u2028",
    "BAD",
    "\u202eשכבה 12 طبقة",
    "long" * 5000,
    "長い名前😀" * 30,
    "e" + "\u0301" * 3000,
    "__proto__",
]


def hostile_model(folder):
    """A chain with one layer for each of NAMES, in which BAD is not UTF-8. Its file and input have such names too."""
    tensors = ["<b>in</b>\x1b", *(f"t{i}" for i in range(len(NAMES)))]
    nodes = [make_node("Softmax", [tensors[i]], [tensors[i + 1]], name, axis=i % 2) for i, name in enumerate(NAMES)]
    path = folder / "<i>model&\x1b.onnx"
    onnx.save(make_model(nodes, {tensors[0]: (64, 64)}, tensors[-1:]), path)
    path.write_bytes(path.read_bytes().replace(b"BAD", b"\xff\xe0\x80"))
    return path
