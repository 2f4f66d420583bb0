"""Imitates what PyTorch does differently on a GPU, so that neither a GPU nor a CUDA build is needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lowtide.torch import internals

from .sandbox import patch
from .tensors import FakeCudaTensor, map_tensors, tensors_in

aten = torch.ops.aten

# CUDA's autocast policies. A test compares these names with the operators that PyTorch registers.
TO_LOWER = """_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution
    cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm
    baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell gru_cell
    rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention scaled_dot_product_attention"""
TO_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus layer_norm
    native_layer_norm group_norm frobenius_norm nuclear_norm cosine_similarity poisson_nll_loss cosine_embedding_loss
    nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss
    multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist
    pdist cdist renorm logsumexp upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d _upsample_bilinear2d_aa
    upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa norm rms_norm linalg_matrix_sqrth"""
FLOAT32_RESULT = "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum"
TO_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"

# The imitation sits where autocast does, above autograd, so it also sees calls that C++ makes. It takes the dispatch
# key of an accelerator that PyTorch has no kernels for, and is switched on for the calling thread alone.
_KEY = internals.AUTOCAST_IPU_KEY
_HALVES = (torch.float16, torch.bfloat16)

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_weight_casts: dict[Tensor, Tensor] = {}


def _eligible(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype is not torch.float64 and (tensor.is_cuda or tensor.dim() > 0)


def _cast(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    if not _eligible(tensor) or tensor.dtype is dtype:
        return tensor
    is_trained_leaf = tensor.requires_grad and tensor.is_leaf and not internals.is_view(tensor)
    is_weight = tensor.dtype is torch.float32 and is_trained_leaf
    if not (is_weight and torch.is_autocast_cache_enabled()) or torch.is_inference_mode_enabled():
        return tensor.to(dtype)
    if tensor not in _weight_casts:
        _weight_casts[tensor] = tensor.to(dtype)
    return _weight_casts[tensor]


def _cast_all(dtype: torch.dtype, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    cast = partial(_cast, dtype)
    return map_tensors(cast, args), {name: map_tensors(cast, value) for name, value in kwargs.items()}


def _to_lower(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    return _cast_all(torch.get_autocast_dtype("cuda"), args, kwargs)


def _to_float32(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    return _cast_all(torch.float32, args, kwargs)


def _to_widest(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    wide = any(tensor.dtype is torch.float32 and _eligible(tensor) for tensor in tensors_in(args))
    return _cast_all(torch.float32 if wide else torch.get_autocast_dtype("cuda"), args, kwargs)


def _float32_result(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    position = [argument.name for argument in internals.schema_of(func).arguments].index("dtype")
    if not _eligible(args[0]) or position < len(args) or kwargs.get("dtype") is not None:
        return args, kwargs
    return args, kwargs | {"dtype": torch.float32}


POLICIES = {
    name: policy
    for names, policy in (
        (TO_LOWER, _to_lower),
        (TO_FLOAT32, _to_float32),
        (FLOAT32_RESULT, _float32_result),
        (TO_WIDEST, _to_widest),
    )
    for name in names.split()
}


def _dropout(x: Tensor, p: float, train: bool) -> Tensor:
    """CUDA's fused kernel saves a mask of one byte for each element, where the CPU saves a float."""
    return aten.native_dropout(x, p, train)[0] if train and 0 < p < 1 else aten.dropout(x, p, train)


def _softmax(plain: Any, fused: Any, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """From float16 to float32, CUDA's kernel needs no cast copy of its input."""
    return fused(x, dim, True) if (x.dtype, dtype) == (torch.float16, torch.float32) else plain(x, dim, dtype)


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, p: float = 0.0, causal: bool = False, **options: Any
) -> Tensor:
    """The flash and memory-efficient kernels never hold the matrix of scores."""
    if q.dim() == 4 and q.dtype in (*_HALVES, torch.float32) and all(t.stride(-1) == 1 for t in (q, k, v)):
        scale = options.get("scale")
        if q.dtype in _HALVES and mask is None and q.shape[-1] == v.shape[-1] <= 256:
            return aten._scaled_dot_product_flash_attention(q, k, v, p, causal, scale=scale)[0]
        if q.shape[1] == k.shape[1] and q.shape[-1] * q.dtype.itemsize % 16 == 0:
            if mask is not None:
                mask = torch.zeros_like(mask, dtype=q.dtype) if mask.dtype is torch.bool else mask
                mask = mask.expand(*q.shape[:3], k.shape[2])
            saves = torch.is_grad_enabled() and any(t.requires_grad for t in (q, k, v))
            return aten._scaled_dot_product_efficient_attention(q, k, v, mask, saves, p, causal, scale=scale)[0]
    return aten.scaled_dot_product_attention(q, k, v, mask, p, causal, **options)


_GPU_KERNELS: dict[Any, Callable[..., Tensor]] = {
    aten.dropout.default: _dropout,
    aten.softmax.int: partial(_softmax, aten.softmax.int, aten._softmax),
    aten.log_softmax.int: partial(_softmax, aten.log_softmax.int, aten._log_softmax),
    aten.scaled_dot_product_attention.default: _attention,
}


def _run(func: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    with internals.without_dispatch_key(_KEY):
        if not any(tensor.is_cuda for tensor in tensors_in(args)):
            return func(*args, **kwargs)
        if name in POLICIES and torch.is_autocast_enabled("cuda"):
            args, kwargs = POLICIES[name](func, args, kwargs)
        return _GPU_KERNELS.get(func, func)(*args, **kwargs)


def autocast_overloads() -> Iterator[tuple[str, Any]]:
    """The name and overload of each operator for which this PyTorch has a CUDA autocast rule."""
    for qualified in internals.operators_with_kernel("AutocastCUDA"):
        if qualified.startswith("aten::"):
            name, _, overload = qualified.removeprefix("aten::").partition(".")
            yield name, getattr(getattr(aten, name), overload or "default")


@cache
def _register() -> tuple[torch.library.Library, ...]:
    everything, operators = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    everything.fallback(torch.library.fallthrough_kernel, _KEY.name)
    names = {func: name for name, func in autocast_overloads() if name in POLICIES}
    for func in {*names, *_GPU_KERNELS}:
        operators.impl(func, partial(_run, func, names.get(func, "")), _KEY.name)
    return everything, operators  # the registrations last as long as these do


def _names_gpu(value: Any) -> bool:
    return isinstance(value, (str, torch.device)) and str(value).partition(":")[0] == "cuda"


class _Redirect(TorchFunctionMode):
    """Redirects each request for a CUDA device to the meta device, which stands in for it."""

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs, gpu = kwargs or {}, FakeCudaTensor.stand_in
        if func is Tensor.cuda:
            return args[0].to(gpu)
        if func is Tensor.pin_memory:
            return args[0]
        if func is Tensor.to and len(args) > 1 and (_names_gpu(args[1]) or type(args[1]) is int):
            args = (args[0], gpu, *args[2:])
        if _names_gpu(kwargs.get("device")):
            if func in (torch.tensor, torch.as_tensor):  # made on the host first, so that the values stay known
                literal = torch.as_tensor(args[0], dtype=kwargs.get("dtype")).to(gpu)
                return literal.requires_grad_() if kwargs.get("requires_grad") else literal
            kwargs = kwargs | {"device": gpu}
        return func(*args, **kwargs)


def _redirect_inside(stack: ExitStack, owner: Any, name: str) -> None:
    """A mode is off inside the functions that it intercepts. This turns it on again for a function that those call."""
    function, thread = getattr(owner, name), threading.get_ident()

    def redirected(*args: Any, **kwargs: Any) -> Any:
        with _Redirect() if threading.get_ident() == thread else ExitStack():
            return function(*args, **kwargs)

    patch(stack, owner, name, redirected)


def imitate_cuda(stack: ExitStack) -> None:
    """Makes PyTorch behave as it would with a GPU, until `stack` closes."""
    _register()
    clear_cache = torch.clear_autocast_cache

    def clear_both() -> None:
        clear_cache()
        _weight_casts.clear()

    stack.callback(_weight_casts.clear)
    patch(stack, torch, "clear_autocast_cache", clear_both)
    patch(stack, torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
    patch(stack, torch.cuda, "is_bf16_supported", lambda *_, **__: True)
    patch(stack, torch.cuda, "synchronize", lambda *_, **__: None)
    patch(stack, torch.nn.RNNBase, "flatten_parameters", lambda _: None)
    stack.enter_context(internals.with_dispatch_key(_KEY))
    stack.enter_context(_Redirect())
    _redirect_inside(stack, torch.autograd, internals.RUN_BACKWARD)  # a checkpoint runs its layers in there
    for factory in ("arange", "zeros", "ones"):  # torch.nn.functional calls these with its operand's device
        _redirect_inside(stack, torch, factory)


def prefer_foreach(optimizer: torch.optim.Optimizer) -> None:
    """On a GPU, optimisers update all weights at once unless told otherwise, with temporaries for all of them."""
    for group in optimizer.param_groups:
        if group.get("foreach", False) is None and not group.get("fused") and not group.get("differentiable"):
            group["foreach"] = True
