"""`python -m lowtide.torch explain MODULE`: where PyTorch's memory goes, from the shell."""

from __future__ import annotations

import argparse
import ast
import contextlib
import pkgutil
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lowtide.errors import Error, ResourceError, UsageError

from .explain import explain

_SHAPE = re.compile(r"(?:(\w+)=)?(\[)?(\d+(?:x\d+)*)(?::(\w+))?(?(2)\])", re.ASCII)
_OPTIMIZERS = {name.lower(): name for name in torch.optim.__all__ if name[0].isupper() and name != "Optimizer"}
_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_SYSTEM, _USAGE, _MODEL = 1, 2, 3  # the same exit statuses as the lowtide command's


def _input(text: str) -> tuple[str | None, Tensor | list[Tensor]]:
    match = _SHAPE.fullmatch(text)
    dtype = match and getattr(torch, match[4] or "float32", None)
    if not match or not isinstance(dtype, torch.dtype):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 8x3x224x224, mask=8x128:int64 or [3x800x1216]")
    try:
        tensor = torch.empty([int(size) for size in match[3].split("x")], dtype=dtype, device="meta")
    except (RuntimeError, TypeError):
        raise argparse.ArgumentTypeError(f"{text!r} is too large for a tensor") from None
    return match[1], [tensor] if match[2] else tensor


def _keyword(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not like num_classes=10")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m lowtide.torch")
    summary = "predict PyTorch's memory for a module, without running it"
    add = parser.add_subparsers(required=True).add_parser("explain", help=summary, description=summary).add_argument
    add("module", help="the import path of a module, or of what makes one: torchvision.models:resnet50, net.py:Net")
    shape = "an input, with an optional keyword and type; brackets put it in a list"
    add("--shape", type=_input, action="append", required=True, metavar="[NAME=]8x3x224x224[:int64]", help=shape)
    add("--arg", type=_keyword, action="append", default=[], metavar="NAME=VALUE", help="a keyword for what makes it")
    add("--train", action="store_true", help="training, with Adam by default; otherwise inference in eval mode")
    add("--optimizer", type=str.lower, choices=sorted(_OPTIMIZERS), metavar="NAME", help="sgd, adamw, ...: trains")
    add("--grad", action="store_true", help="inference with gradients left on")
    add("--autocast", choices=_HALVES)
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda needs no GPU")
    add("--budget", metavar="SIZE", help="also find the largest batch that fits, as in 8G")
    add("--full", action="store_true", help="list every layer")
    add("--json", action="store_true", help="print one JSON object instead of a table")
    add("--html", type=Path, metavar="FILE.html", help="also write a page")
    return parser


def _build(path: str, keywords: dict[str, Any]) -> nn.Module:
    file, is_file, name = path.rpartition(".py:")
    if is_file:  # as for a script, the modules beside the file can be imported
        sys.path.insert(0, str(Path(file).parent))
    try:
        made = pkgutil.resolve_name(f"{Path(file).name}:{name}" if is_file else path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"cannot import {path}: {error}") from None
    if callable(made) and not isinstance(made, nn.Module):
        try:
            with torch.device("meta"):
                made = made(**keywords)
        except (RuntimeError, NotImplementedError):  # the constructor needs its tensors' values
            made = made(**keywords)
    if not isinstance(made, nn.Module):
        raise UsageError(f"{path} gives a {type(made).__name__}, not a torch.nn.Module")
    return made


def _explain(options: argparse.Namespace) -> str:
    if options.html and options.html.suffix.lower() != ".html":
        raise UsageError(f"{options.html}: the page's name must end in .html")
    trains = options.train or options.optimizer is not None
    report = explain(
        _build(options.module, dict(options.arg)).train(trains),
        *(value for name, value in options.shape if name is None),
        kwargs={name: value for name, value in options.shape if name is not None},
        optimizer=getattr(torch.optim, _OPTIMIZERS[options.optimizer or "adam"]) if trains else None,
        grad=trains or options.grad,
        autocast=_HALVES.get(options.autocast),
        device=options.device,
        budget=options.budget,
    )
    if options.html:
        try:
            report.save(options.html)
        except OSError as error:
            raise ResourceError(f"{options.html}: {error.strerror}") from None
    return report.to_json() if options.json else report.to_text(options.full)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # keeps the module's own prints out of the report
            text = _explain(options)
    except (UsageError, ResourceError) as error:
        print(f"lowtide: {error}", file=sys.stderr)
        return _USAGE if isinstance(error, UsageError) else _SYSTEM
    except Exception as error:
        escaped = Error(f"{options.module}: {type(error).__name__}: {error}")
        print(f"lowtide: {escaped}", file=sys.stderr)
        return _MODEL
    print(text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
