"""Only lowtide/torch/internals uses PyTorch's private APIs, and importing the package stays cheap."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import lowtide.torch
from lowtide.torch import internals

PACKAGE = Path(lowtide.torch.__file__).parent
PRIVATE_MODULE = re.compile(r"torch(\.\w+)*\.(_(?!_)|fx\.experimental)|torch\.fx\.experimental")
# What code could reach through getattr or vars, inherit, or override.
PRIVATE_MEMBERS = {
    name
    for owner in (torch.nn.Module(), torch.Tensor, internals.DispatchMode, torch.distributions.Distribution)
    for name in dir(owner)
    if re.match("_[^_]", name)
}
NOT_PYTORCHS = {"_getframe", "_replace", "_fill", "_render"}  # of sys, named tuples, Structure and Report


def names_in(node):
    """The dotted names that a node imports, reads or defines."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [node.value]
    if isinstance(node, ast.ClassDef):
        return [method.name for method in node.body if node.bases and isinstance(method, ast.FunctionDef)]
    return [ast.unparse(node).removeprefix("self.")] if isinstance(node, ast.Attribute) else []


def is_foreign_private_attribute(node):
    if not isinstance(node, ast.Attribute) or not re.match("_[^_]", node.attr) or node.attr in NOT_PYTORCHS:
        return False
    return not re.fullmatch(r"self|aten|torch\.ops\.\w+", ast.unparse(node.value))  # an operator's name is public


def private_uses(source):
    def is_private(name):
        return name in PRIVATE_MEMBERS or (PRIVATE_MODULE.match(name) and not name.startswith("torch.ops."))

    nodes = ast.walk(ast.parse(source))
    return sorted({n.lineno for n in nodes if is_foreign_private_attribute(n) or any(map(is_private, names_in(n)))})


def test_no_other_module_uses_a_private_api():
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent != Path(internals.__file__).parent]
    found = [f"{path.relative_to(PACKAGE)}:{line}" for path in paths for line in private_uses(path.read_text())]
    assert len(paths) > 50 and not found


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "from torch.fx.experimental.proxy_tensor import make_fx",
        "from torch.fx import experimental",
        "from torch.nn.modules.batchnorm import _BatchNorm",
        "torch.fx.experimental.symbolic_shapes",
        "torch._C",
        "call.op._schema",
        "self._forward_hooks",
        "vars(layer)['_buffers']",
        "class Mode(Base):\n    def _should_skip_dynamo(cls): ...",
    ],
)
def test_each_kind_of_use_is_found(source):
    assert private_uses(source) == [1]


def test_operators_and_our_own_members_are_not_private_apis():
    assert not private_uses("aten._softmax, torch.ops.aten._softmax, '_softmax', self._steps, torch.__file__")


def test_imports_load_no_more_of_pytorch_than_they_must():
    script = (
        "import sys, lowtide.torch; assert 'torch' not in sys.modules;"
        "import torch; before = set(sys.modules); import lowtide.torch.internals;"
        "assert set(sys.modules) - before == {'lowtide.torch.internals'}"
    )
    subprocess.run([sys.executable, "-c", script], cwd=PACKAGE.parents[1], check=True)
