"""Valid nodes with random attributes and inputs, for each operator and in any of its opsets."""

import numpy as np
import onnx
from single_node import Node, floats, ints

NEWEST_OPSET = 24
REALS = ("float32", "float32", "float64")
NUMBERS = (*REALS, "int32", "int64")
BYTES = ("int8", "uint8")

# For each operator, its first opset and a function from a Dice to a Node.
MAKERS = {}


def makes(operators, since):
    def register(function):
        MAKERS.update({name: (since, function) for name in operators.split()})
        return function

    return register


def random_node(operator, seed):
    since, make = MAKERS[operator]
    return make(Dice(operator, since, seed))


class Dice:
    """The random choices for one node. Each version of the operator is as likely as any other."""

    def __init__(self, operator, since, seed):
        self.rng = np.random.default_rng([seed, *operator.encode()])
        schemas = {onnx.defs.get_schema(operator, opset).since_version for opset in range(since, NEWEST_OPSET + 1)}
        versions = {max(v, since) for v in schemas if not onnx.defs.get_schema(operator, v).deprecated}
        self.operator, self.opset = operator, self.pick(*sorted(versions))
        self.schema = onnx.defs.get_schema(operator, self.opset)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def flag(self):
        return self.pick(None, 0, 1)

    def real(self):
        return self.pick(None, self.rng.uniform(0.1, 2))

    def maybe(self, value):
        return self.pick(None, value)

    def shape(self, low=1, high=4):
        return self.ints(self.int(low, high), 1, 5)

    def broadcasting_to(self, shape):
        return [self.pick(1, size, size) for size in shape[self.int(0, len(shape)) :]]

    def axis(self, rank):
        return self.int(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.int(1, rank)]
        return [int(axis) - rank * (self.opset >= 11) * self.int(0, 1) for axis in chosen]

    def dtype(self, choices=REALS):
        """One of the choices that the operator's first input may have."""
        kind = self.schema.inputs[0].type_str
        allowed = next((c.allowed_type_strs for c in self.schema.type_constraints if c.type_param_str == kind), [kind])
        names = {"float32": "float", "float64": "double"}
        return self.pick(*(name for name in choices if f"tensor({names.get(name, name)})" in allowed))

    def tensor(self, shape, dtype):
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.rng.standard_normal(shape), dtype)
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype in BYTES else (-9, 9)
        return np.asarray(self.rng.integers(low, high + 1, shape), dtype)

    def like(self, x, *shape):
        return self.tensor(shape, x.dtype.name)

    def any_tensor(self, low=1, high=4, types=NUMBERS):
        return self.tensor(self.shape(low, high), self.dtype(types))

    def image(self, axes, types=REALS):
        return self.tensor([self.int(1, 2), self.int(1, 4), *self.ints(axes, 5, 11)], self.dtype(types))

    def node(self, *operands, outputs=1, **arguments):
        """Each argument becomes an attribute or an input, or is dropped, as the opset has it. None leaves it out."""
        given = {name: value for name, value in arguments.items() if value is not None}
        attributes = {name: value for name, value in given.items() if name in self.schema.attributes}
        rest = [given.get(each.name) for each in self.schema.inputs[len(operands) :]]
        operands = [None if each is None else np.asarray(each) for each in (*operands, *rest)]
        while operands[-1] is None:
            operands.pop()
        return Node(self.operator, *operands, opset=self.opset, outputs=outputs, **attributes)


# ---- Elementwise ----


@makes("Abs Atan Ceil Cos Elu Exp Floor HardSigmoid LeakyRelu Neg Reciprocal Relu Selu Sigmoid Sin Softplus", 7)
@makes("Softsign Tanh", 7)
@makes("Asinh Cosh Erf IsNaN Shrink Sign Sinh", 9)
@makes("Celu IsInf Round ThresholdedRelu", 12)
@makes("Gelu HardSwish Mish", 20)
@makes("Swish", 24)
def unary(d):
    factors = {name: d.real() for name in ("alpha", "beta", "gamma", "bias", "lambd")}
    x = d.any_tensor(0, types=REALS)
    if d.operator.startswith("Is"):
        x.flat[d.int(0, x.size - 1)] = d.pick(np.nan, np.inf, -np.inf)
    return d.node(x, **factors, approximate=d.maybe("tanh"), detect_negative=d.flag(), detect_positive=d.flag())


@makes("Add Div Equal Greater Less Mul PRelu Sub", 7)
@makes("Max Min", 8)
@makes("GreaterOrEqual LessOrEqual Mod", 12)
def binary(d):
    x = d.any_tensor()
    y = d.like(x, *d.broadcasting_to(x.shape))
    return d.node(x, np.where(y == 0, 1, y).astype(y.dtype), fmod=1 if x.dtype.kind == "f" else d.flag())


@makes("Mean Sum", 8)
def variadic(d):
    x = d.any_tensor()
    return d.node(x, *(d.like(x, *x.shape) for _ in range(d.int(0, 3))))


@makes("Pow", 7)
def power(d):
    x = d.any_tensor(types=REALS)
    return d.node(np.abs(x), d.like(x, *d.broadcasting_to(x.shape)))


@makes("Clip", 7)
def clip(d):
    x = d.any_tensor()
    kind = x.dtype.type if d.opset >= 11 else float
    return d.node(x, min=d.maybe(kind(d.pick(-1, 0))), max=d.maybe(kind(d.pick(0, 1))))


@makes("Cast", 7)
def cast(d):
    x = d.any_tensor(types=(*NUMBERS, "bool", "uint8"))
    types = onnx.TensorProto
    to = d.pick(types.FLOAT, types.DOUBLE, types.FLOAT16, types.INT16, types.INT64, types.BOOL)
    return d.node(x, to=to, saturate=d.flag(), round_mode=d.maybe("up"))


# ---- Along axes ----


@makes("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", 7)
@makes("ReduceSumSquare", 7)
def reduction(d):
    x = d.any_tensor(types=NUMBERS if d.operator[6:] in ("L1", "Max", "Min", "Sum", "SumSquare") else REALS)
    x = np.abs(x) if d.operator == "ReduceLogSum" else x
    return d.node(x, axes=d.maybe(d.axes(x.ndim)), keepdims=d.flag(), noop_with_empty_axes=d.flag())


@makes("ArgMax ArgMin Flatten Hardmax LogSoftmax LpNormalization Softmax", 7)
def along_an_axis(d):
    x = d.any_tensor(2)
    return d.node(x, axis=d.maybe(d.axis(x.ndim)), keepdims=d.flag(), select_last_index=d.flag(), p=d.pick(None, 1, 2))


@makes("CumSum", 11)
def cumulative_sum(d):
    x = d.any_tensor()
    return d.node(x, d.axis(x.ndim), exclusive=d.flag(), reverse=d.flag())


@makes("TopK", 7)
def top_k(d):
    x = d.any_tensor()
    axis = d.axis(x.ndim)
    k = d.int(1, x.shape[axis])
    return d.node(x, k=k, K=[k], axis=axis, largest=d.flag(), sorted=d.maybe(1), outputs=2)


# ---- Shapes and indices ----


@makes("Transpose", 7)
def transpose(d):
    x = d.any_tensor()
    return d.node(x, perm=d.maybe(d.rng.permutation(x.ndim).tolist()))


@makes("Reshape", 7)
def reshape(d):
    x = d.any_tensor(2)
    return d.node(x, d.pick([0, -1], [-1, x.shape[0]], [0, 0, -1, 1], [x.size]), allowzero=d.maybe(0))


@makes("Squeeze Unsqueeze", 7)
def squeeze(d):
    x = d.any_tensor()
    if d.operator == "Unsqueeze":
        return d.node(x, axes=d.axes(x.ndim))
    axes = d.axes(x.ndim)
    shape = np.array(x.shape)
    shape[axes] = 1
    return d.node(d.like(x, *shape), axes=d.maybe(axes))


@makes("Shape", 7)
def shape_of(d):
    return d.node(d.any_tensor(0), start=d.maybe(d.int(-6, 6)), end=d.maybe(d.int(-6, 6)))


@makes("Slice", 7)
def slice_of(d):
    x = d.any_tensor()
    axes = d.axes(x.ndim)
    starts, ends = d.ints(len(axes), -6, 4), [d.pick(d.int(-6, 6), 2**63 - 1, -(2**63)) for _ in axes]
    return d.node(x, starts=starts, ends=ends, axes=axes, steps=d.maybe([d.pick(-2, -1, 1, 3) for _ in axes]))


@makes("Split", 7)
def split(d):
    shape, sizes = d.shape(), d.ints(d.int(1, 3), 1, 3)
    axis, even = d.axis(len(shape)), d.int(0, 1)
    shape[axis] = 3 * len(sizes) - (d.opset >= 18) * d.int(0, 1) if even else sum(sizes)
    parts = {"num_outputs": len(sizes)} if even else {"split": sizes}
    return d.node(d.tensor(shape, d.dtype()), axis=axis, outputs=len(sizes), **parts)


@makes("Concat", 7)
def concat(d):
    x = d.any_tensor()
    axis = d.axis(x.ndim)
    return d.node(x, *(x.take(d.ints(d.int(1, 3), 0, 0), axis) + i for i in range(d.int(0, 2))), axis=axis)


@makes("Pad", 7)
def pad(d):
    x = d.image(d.int(0, 2), NUMBERS)
    mode = d.pick(None, "reflect", "edge", "wrap" if d.opset >= 19 else "constant")
    axes = d.maybe(d.axes(x.ndim)) if d.opset >= 18 else None
    sizes = [x.shape[axis] for axis in axes or range(x.ndim)]
    pads = [d.int(0 if mode else -((size - 1) // 2), size - 1) for size in 2 * sizes]
    return d.node(x, pads=pads, mode=mode, axes=axes, value=d.real(), constant_value=d.maybe(d.like(x)))


@makes("CenterCropPad", 18)
def centre_crop_pad(d):
    x = d.any_tensor()
    axes = d.axes(x.ndim)
    return d.node(x, d.ints(len(axes), 1, 8), axes=axes)


@makes("Expand Tile", 8)
def repeat(d):
    x = d.any_tensor()
    if d.operator == "Tile":
        return d.node(x, d.ints(x.ndim, 1, 3))
    return d.node(x, [*d.shape(0, 1), *(d.pick(1, size if size > 1 else 3) for size in x.shape)])


@makes("DepthToSpace SpaceToDepth", 7)
def blocks(d):
    block = d.int(1, 3)
    x = d.tensor([2, 2 * block**2, 2 * block, 3 * block], d.dtype())
    return d.node(x, blocksize=block, mode=d.pick(None, "DCR", "CRD"))


@makes("Trilu", 14)
@makes("EyeLike", 9)
def diagonal(d):
    return d.node(d.any_tensor(2, 4 if d.operator == "Trilu" else 2), k=d.maybe(d.int(-6, 6)), upper=d.flag())


@makes("Range", 11)
def sequence(d):
    dtype = d.dtype(NUMBERS)
    return d.node(*(np.array(value, dtype) for value in (*d.rng.uniform(-9, 9, 2), d.pick(-2, 1, 1.5, 3))))


@makes("OneHot", 9)
def one_hot(d):
    indices = d.any_tensor(1, 3, ("int64",))
    indices = indices if d.opset >= 11 else np.abs(indices)
    return d.node(indices, d.int(1, 9), floats(2, 5), axis=d.maybe(d.axis(indices.ndim + 1)))


@makes("Gather", 7)
def gather(d):
    x = d.any_tensor()
    axis = d.axis(x.ndim)
    return d.node(x, d.rng.integers(-x.shape[axis] * (d.opset >= 11), x.shape[axis], d.shape(0, 2)), axis=axis)


@makes("GatherElements ScatterElements", 11)
def elements(d):
    x = d.any_tensor()
    axis, shape = d.axis(x.ndim), [d.int(1, size) for size in x.shape]
    indices = d.rng.random(shape).argsort(axis) - d.int(0, 1) * x.shape[axis]
    return d.node(x, indices, updates=d.like(x, *shape), axis=axis, reduction=scatter_reduction(d))


@makes("GatherND ScatterND", 11)
def tuples(d):
    x = d.any_tensor(2)
    batch = d.int(0, 1) if "batch_dims" in d.schema.attributes else 0
    sizes = x.shape[batch : d.int(batch + 1, x.ndim)]
    chosen = d.rng.permutation(np.prod(sizes))[:4]
    indices = np.stack(np.unravel_index(chosen, sizes), -1) - d.int(0, 1) * np.array(sizes)
    indices = np.stack([d.rng.permutation(indices) for _ in x]) if batch else indices
    updates = d.like(x, len(chosen), *x.shape[len(sizes) :])
    return d.node(x, indices, updates=updates, batch_dims=batch, reduction=scatter_reduction(d))


def scatter_reduction(d):
    return d.pick(None, "add", "mul", *(("min", "max") if d.opset >= 18 else ()))


@makes("Compress", 9)
def compress(d):
    x = d.any_tensor()
    axis = d.axis(x.ndim)
    return d.node(x, d.tensor(d.int(1, x.shape[axis]), "bool"), axis=d.maybe(axis))


# ---- Windows ----


def window(d, axes, dilates=True):
    kernel, auto_pad = d.ints(axes, 1, 3), d.pick(None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    explicit = auto_pad in (None, "NOTSET")
    return {
        "kernel_shape": kernel,
        "strides": d.maybe(d.ints(axes, 1, 3)),
        "dilations": d.maybe(d.ints(axes, 1, 2)) if dilates and explicit else None,
        "pads": d.maybe([d.int(0, taps - 1) for taps in 2 * kernel]) if explicit else None,
        "auto_pad": auto_pad,
        "ceil_mode": d.flag() if explicit else None,
    }


@makes("AveragePool LpPool MaxPool", 7)
def pool(d):
    x = d.image(d.int(1, 3), (*REALS, *BYTES))
    outputs = d.int(1, 2) if d.operator == "MaxPool" and d.opset >= 8 else 1
    flags = {"count_include_pad": d.flag(), "storage_order": d.flag(), "p": d.pick(None, 1, 3)}
    attributes = window(d, x.ndim - 2)
    if attributes["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):  # both judges crop the input where strides skip some
        attributes["strides"] = [d.int(1, taps) for taps in attributes["kernel_shape"]]
    return d.node(x, outputs=outputs, **attributes, **flags)


@makes("GlobalAveragePool GlobalLpPool GlobalMaxPool", 7)
def global_pool(d):
    return d.node(d.image(d.int(1, 3), ("float32",)), p=d.pick(None, 1, 3))


@makes("Conv ConvTranspose", 7)
def convolution(d):
    axes, groups, each_in, each_out = d.int(1, 3), *d.ints(3, 1, 3)
    attributes = window(d, axes)
    x = d.tensor([d.int(1, 2), groups * each_in, *d.ints(axes, 5, 9)], d.dtype())
    channels = (groups * each_out, each_in) if d.operator == "Conv" else (groups * each_in, each_out)
    weights, bias = d.like(x, *channels, *attributes["kernel_shape"]), d.maybe(d.like(x, groups * each_out))
    if attributes["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):
        attributes["strides"] = [d.int(1, taps) for taps in attributes["kernel_shape"]]
    elif attributes["strides"]:
        attributes["output_padding"] = [d.int(0, stride - 1) for stride in attributes["strides"]]
    return d.node(x, weights, bias, group=groups, **attributes)


@makes("Resize", 10)
@makes("Upsample", 7)
def resize(d):
    x = d.image(2)
    mode = d.pick(None, "linear", "cubic" if d.opset >= 11 else "nearest")
    scales = floats(1, 1, *(d.pick(1, 2, 1.5, d.rng.uniform(1 if d.operator == "Upsample" else 0.3, 3)) for _ in "hw"))
    if d.opset < 11:
        return d.node(x, scales=scales if d.opset >= 9 else scales.tolist(), mode=mode)
    transforms = ["pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    transform = d.pick(None, *transforms, "half_pixel_symmetric" if d.opset >= 19 else "half_pixel")
    crops, axes = transform == "tf_crop_and_resize", d.maybe([2, 3]) if d.opset >= 18 else None
    roi = floats(0, 0, *d.rng.uniform(-0.1, 0.4, 2), 1, 1, *d.rng.uniform(0.6, 1.1, 2)).reshape(2, 4)
    sizes, skipped = ints(*x.shape[:2], *d.ints(2, 2, 16)), 2 if axes else 0
    target = {"sizes": sizes[skipped:]} if crops or d.int(0, 1) else {"scales": scales[skipped:]}
    if axes and "sizes" in target:
        target["keep_aspect_ratio_policy"] = d.pick(None, "not_larger", "not_smaller")
    return d.node(
        x,
        roi[:, skipped:].ravel(),
        **({"scales": floats()} if d.opset < 13 else {}) | target,
        axes=axes,
        mode=mode,
        coordinate_transformation_mode=transform,
        nearest_mode=d.pick(None, "round_prefer_ceil", "floor", "ceil"),
        antialias=d.flag() if mode else None,
        cubic_coeff_a=d.maybe(-0.5),
        exclude_outside=d.flag() if mode == "cubic" else None,
        extrapolation_value=d.real(),
    )


@makes("GridSample", 16)
def grid_sample(d):
    x = d.image(2)
    mode = d.pick(None, "nearest", "cubic" if d.opset >= 20 else "bicubic")
    padding = d.pick(None, "border", "reflection")
    return d.node(x, d.like(x, len(x), 3, 4, 2), mode=mode, padding_mode=padding, align_corners=d.flag())


@makes("RoiAlign", 10)
def roi_align(d):
    x, corners = d.image(2), d.rng.uniform(-1, 6, (3, 2))
    return d.node(
        x,
        np.hstack([corners, corners + d.rng.uniform(0.2, 7, (3, 2))]).astype(x.dtype),
        d.rng.integers(0, len(x), 3),
        mode=d.maybe("max"),
        output_height=d.maybe(2),
        output_width=d.maybe(3),
        sampling_ratio=d.pick(None, 1, 2),
        spatial_scale=d.real(),
        coordinate_transformation_mode=d.maybe("output_half_pixel"),
    )


@makes("NonMaxSuppression", 10)
def suppression(d):
    boxes, scores = d.rng.random((2, 12, 4), np.float32), d.rng.random((2, 3, 12), np.float32)
    limits = ints(d.int(0, 14)), floats(d.rng.random()), d.maybe(floats(0.4))
    return d.node(boxes, scores, *limits, center_point_box=d.flag())


# ---- Normalisations and products ----


@makes("BatchNormalization", 7)
def batch_normalisation(d):
    x = d.image(d.int(1, 2))
    trains = d.opset >= 14 and d.int(0, 1)
    vectors = [np.abs(d.like(x, x.shape[1])) for _ in range(4)]
    flags = {"training_mode": int(trains), "spatial": d.maybe(1), "outputs": 3 if trains else 1}
    return d.node(x, *vectors, epsilon=d.real(), momentum=d.maybe(0.7), **flags)


@makes("InstanceNormalization", 7)
@makes("GroupNormalization", 21)
def group_normalisation(d):
    x = d.tensor([2, 6, *d.ints(d.int(1, 2), 3, 5)], d.dtype())
    return d.node(x, d.like(x, 6), d.like(x, 6), epsilon=d.real(), num_groups=d.pick(1, 2, 6), stash_type=d.maybe(1))


@makes("LayerNormalization", 17)
@makes("RMSNormalization", 23)
def layer_normalisation(d):
    x = d.image(d.int(1, 2))
    axis = d.axis(x.ndim)
    scale, bias = d.like(x, *x.shape[axis:]), d.like(x, *x.shape[axis:])
    return d.node(x, scale, B=d.maybe(bias), axis=axis, epsilon=d.real(), stash_type=d.maybe(1))


@makes("MeanVarianceNormalization", 9)
def mean_variance_normalisation(d):
    return d.node(d.image(2, ("float32",)), axes=d.pick(None, [2, 3], [1, 2, 3]))


@makes("LRN", 7)
def local_response(d):
    return d.node(d.image(2, ("float32",)), size=d.pick(1, 3, 5), alpha=d.real(), beta=d.real(), bias=d.real())


@makes("Gemm", 7)
def gemm(d):
    (rows, depth, columns), left, right = d.ints(3, 1, 5), d.flag(), d.flag()
    x = d.tensor((depth, rows) if left else (rows, depth), d.dtype())
    y = d.like(x, *((columns, depth) if right else (depth, columns)))
    bias = d.like(x, *d.broadcasting_to([rows, columns]))
    return d.node(x, y, bias, transA=left, transB=right, alpha=d.real(), beta=d.real())


@makes("MatMul", 7)
def matrix_product(d):
    x = d.any_tensor()
    return d.node(x, d.like(x, *d.pick([x.shape[-1]], [*d.broadcasting_to(x.shape[:-2]), x.shape[-1], 3])))


@makes("Einsum", 12)
def einsum(d):
    sizes = dict(zip("abcd", d.ints(4, 1, 4), strict=True))
    terms = ["".join(d.rng.permutation(list(sizes))[: d.int(1, 3)]) for _ in range(d.int(1, 3))]
    kept = "".join(d.rng.permutation(sorted(set("".join(terms))))[: d.int(0, 3)])
    dtype = d.dtype(NUMBERS)
    operands = [d.tensor([sizes[label] for label in term], dtype) for term in terms]
    return d.node(*operands, equation=",".join(terms) + d.pick("", "->" + kept))


@makes("Attention", 23)
def attention(d):
    """Without the cases whose meaning was corrected after the judges' oldest versions: see test_operator_meanings."""
    heads, queries, keys, past = d.int(1, 2), d.int(1, 4), d.int(1, 4), d.pick(0, 2)
    x = d.tensor([2, heads * d.int(1, 2), queries, 4], d.dtype())
    operands, counts = [x, d.like(x, 2, heads, keys, 4), d.like(x, 2, heads, keys, 3)], {}
    if d.int(0, 1):
        operands = [each.swapaxes(1, 2).reshape(2, each.shape[2], -1) for each in operands]
        counts = {"q_num_heads": x.shape[1], "kv_num_heads": heads}
    masking = {"attn_mask": d.maybe(d.like(x, queries, past + keys)), "is_causal": d.flag()}
    cache = {"past_key": d.like(x, 2, heads, past, 4), "past_value": d.like(x, 2, heads, past, 3)} if past else {}
    options = d.pick(masking, {"softcap": d.real()})
    return d.node(*operands, outputs=3 if past else 1, scale=d.maybe(0.25), **counts, **cache, **options)


@makes("QuantizeLinear DequantizeLinear", 10)
def quantisation(d):
    shape, codes = d.shape(2), d.pick(*BYTES)
    axis = d.axis(len(shape))
    each = d.pick([], [shape[axis]]) if d.opset >= 13 else []
    x = d.tensor(shape, "float32" if d.operator == "QuantizeLinear" else codes)
    scale = np.asarray(d.rng.uniform(0.005, 0.1, each), np.float32)
    return d.node(x, scale, d.maybe(d.tensor(each, codes)), axis=axis, saturate=d.flag(), block_size=d.maybe(0))
