"""Valid nodes with random attributes and inputs, for the operators that ONNX Runtime alone can judge: its own, those of
ai.onnx.ml, the outdated ones, and the rarer ones of the standard."""

import ml_dtypes
import numpy as np
from random_nodes import Dice
from single_node import Node, floats, ints, normal

# For each operator, a function from a Cup to a Node.
UNCOMMON = {}


def makes(operators, domain=""):
    def register(function):
        UNCOMMON.update({f"{domain}.{name}".lstrip("."): function for name in operators.split()})
        return function

    return register


def uncommon_node(operator, seed):
    return UNCOMMON[operator](Cup(operator, seed))


class Cup(Dice):
    """Dice for an operator whose schema the onnx package may lack."""

    def __init__(self, operator, seed):
        self.rng = np.random.default_rng([seed, *operator.encode()])
        self.operator, self.name, self.opset = operator, operator.rpartition(".")[2], 22

    def normal(self, *shape):
        return np.asarray(normal(self.rng, *shape))

    def list(self, count):
        return self.normal(count).tolist()

    def scales(self, *shape):
        return np.asarray(self.rng.uniform(0.01, 0.1, shape), np.float32)

    def node(self, *operands, **attributes):
        given = {name: value for name, value in attributes.items() if value is not None}
        while operands[-1] is None:
            operands = operands[:-1]
        return Node(self.operator, *operands, **given)


# ---- The standard ----


@makes("DeformConv")
def deform_conv(d):
    groups, offset_groups, samples = d.int(1, 2), d.int(1, 3), d.int(1, 2)
    kernel, strides, dilations, pads = d.ints(2, 1, 3), d.ints(2, 1, 2), d.ints(2, 1, 2), d.ints(4, 0, 2)
    x = d.normal(samples, groups * offset_groups * d.int(1, 3), *d.ints(2, 5, 11))
    sizes = [
        (x.shape[2 + i] + pads[i] + pads[2 + i] - dilations[i] * (kernel[i] - 1) - 1) // strides[i] + 1 for i in (0, 1)
    ]
    weights, taps = d.normal(groups * d.int(1, 3), x.shape[1] // groups, *kernel), offset_groups * np.prod(kernel)
    offsets = d.pick(np.round, np.asarray)(3 * d.normal(samples, 2 * taps, *sizes))
    bias, mask = d.maybe(d.normal(len(weights))), d.maybe(d.normal(samples, taps, *sizes))
    window = {"strides": strides, "dilations": dilations, "pads": pads, "kernel_shape": d.maybe(kernel)}
    return d.node(x, weights, offsets, bias, mask, group=groups, offset_group=offset_groups, **window)


@makes("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    x, ignored = d.normal(d.int(2, 4), d.int(2, 5), *d.shape(0, 3)), d.pick(None, -1, 1, 255)
    labels = d.rng.choice([*range(x.shape[1]), ignored or 0], (len(x), *x.shape[2:])).astype(d.pick("int32", "int64"))
    labels.flat[0] = 0
    outputs = d.int(1, 2) if d.name == "SoftmaxCrossEntropyLoss" else 1
    reduction, weights = d.pick(None, "mean", "sum", "none"), d.maybe(d.scales(x.shape[1]))
    return d.node(x, labels, weights, ignore_index=ignored, reduction=reduction, outputs=outputs, opset=13)


@makes("ReverseSequence")
def reverse_sequence(d):
    x, time = d.tensor(d.shape(2), d.pick("float32", "int64")), d.int(0, 1)
    lengths = d.ints(x.shape[1 - time], d.pick(0, x.shape[time]), x.shape[time])
    return d.node(x, ints(*lengths), time_axis=time, batch_axis=1 - time)


@makes("Unique")
def unique(d):
    x = d.rng.integers(0, d.pick(2, 9), d.shape(1, 3)).astype(d.pick("float32", "int64", "int8"))
    return d.node(x, axis=d.maybe(d.axis(x.ndim)), sorted=d.flag(), outputs=d.pick(1, 4))


@makes("Det")
def det(d):
    size = d.int(1, 6)
    x = d.normal(*d.shape(0, 2), size, size)
    return d.node(x * (d.rng.random(x.shape) < d.pick(0.7, 1)))


@makes("CumProd")
def cum_prod(d):
    x = d.tensor([*d.shape(0, 2), d.int(1, 11)], d.pick("float32", "float64", "int64"))
    return d.node(x, np.int64(d.axis(x.ndim)), exclusive=d.flag(), reverse=d.flag(), opset=26)


@makes("MaxRoiPool")
def max_roi_pool(d):
    x, scale = d.normal(2, d.int(1, 4), *d.ints(2, 4, 12)), d.pick(1.0, 0.5, 0.25)
    rois = floats(*([d.int(0, 1), *np.sort(d.rng.uniform(-3, 14, 4)) / scale] for _ in range(d.int(1, 5))))
    return d.node(x, rois, pooled_shape=d.ints(2, 1, 4), spatial_scale=scale, opset=21)


@makes("MelWeightMatrix")
def mel_weight_matrix(d):
    sizes = map(np.asarray, (d.int(1, 40), d.pick(16, 255, 400, 512), 16000))
    return d.node(*sizes, np.float32(d.int(0, 300)), np.float32(d.int(3000, 8000)), output_datatype=d.maybe(11))


@makes("RotaryEmbedding")
def rotary_embedding(d):
    heads, tokens, rotated = d.int(1, 3), d.int(1, 5), d.pick(None, 4)
    x = d.pick(d.normal(2, heads, tokens, 8), d.normal(2, tokens, heads * 8))
    positions = d.maybe(d.rng.integers(0, 9, (2, tokens)))
    caches = d.normal(2, *((2, tokens) if positions is None else (9,)), (rotated or 8) // 2)
    options = {"interleaved": d.flag(), "rotary_embedding_dim": rotated, "num_heads": heads}
    return d.node(x, *caches, positions, **options, opset=23)


@makes("TensorScatter")
def tensor_scatter(d):
    mode, length = d.pick(None, "circular"), d.int(1, 4)
    starts = d.maybe(ints(*d.ints(2, 0, 9 if mode else 6 - length)))
    return d.node(d.normal(2, 3, 6, 4), d.normal(2, 3, length, 4), starts, mode=mode, axis=d.maybe(2), opset=24)


@makes("DequantizeLinear")
def dequantize_narrow(d):
    shape, dtype = d.shape(1, 3), d.pick(ml_dtypes.int4, ml_dtypes.uint4)
    axis, block = d.int(0, len(shape) - 1), d.pick(2, 4, 16)
    shape[axis] = d.pick(3 * block, d.int(block + 1, 40))
    blocks = [-(-size // block) if at == axis else size for at, size in enumerate(shape)]
    codes, zeros = (d.rng.integers(0, 16, each).astype(dtype) for each in (shape, blocks))
    node = d.node(d.scales(*blocks), codes, d.maybe(zeros), axis=axis, block_size=block, opset=21)
    node.model.graph.node[0].input[:2] = "w0", "x"
    return node


# ---- Experimental operators ----


@makes("Affine ScaledTanh ParametricSoftplus")
def scaled(d):
    return d.node(d.normal(*d.shape()), alpha=d.rng.uniform(-2, 2), beta=d.rng.uniform(-2, 2), opset=d.int(7, 9))


@makes("Scale ImageScaler")
def image_scaler(d):
    x = d.normal(*d.shape(4, 4))
    return d.node(x, scale=d.rng.uniform(-2, 2), bias=d.list(x.shape[1]) if d.name != "Scale" else None, opset=7)


@makes("Crop")
def crop(d):
    return d.node(d.normal(2, 3, 9, 11), border=d.ints(4, 0, 3), scale=d.maybe(d.ints(2, 1, 5)), opset=8)


@makes("DynamicSlice")
def dynamic_slice(d):
    starts, ends = ints(*d.ints(2, -6, 2)), ints(*d.ints(2, 3, 9))
    return d.node(d.normal(5, 6, 7), starts, ends, d.maybe(ints(2, 0)), opset=9)


@makes("MeanVarianceNormalization")
def mean_variance_normalization(d):
    flags = {"across_channels": d.int(0, 1), "normalize_variance": d.int(0, 1)}
    return d.node(3 + d.normal(d.int(1, 2), 3, 5, 6), **flags, opset=8)


# ---- ONNX Runtime's fusions ----


def activation(d):
    choices = {
        "Relu": [],
        "Tanh": [],
        "Sigmoid": [],
        "LeakyRelu": [0.2],
        "HardSigmoid": [0.3, 0.4],
        "Clip": [-1.0, 2.0],
    }
    name = d.pick(*choices)
    return name, choices[name]


@makes("FusedConv", "com.microsoft")
def fused_conv(d):
    groups, (name, parameters) = d.int(1, 2), activation(d)
    x, weights = d.normal(2, 2 * groups, 7, 9), d.normal(4, 2, 3, 3)
    operands = x, weights, d.maybe(d.normal(4)), d.maybe(d.normal(2, 4, 7, 9))
    return d.node(*operands, group=groups, pads=[1] * 4, activation=name, activation_params=parameters or None)


@makes("FusedGemm", "com.microsoft")
def fused_gemm(d):
    choices = {"Relu": "", "LeakyRelu": "alpha", "HardSigmoid": "alpha beta", "Selu": "alpha gamma", "Softsign": ""}
    choices |= {"Elu": "alpha", "ThresholdedRelu": "alpha", "ScaledTanh": "alpha beta", "Softplus": "", "Tanh": ""}
    name = d.pick(*choices)
    parameters = {f"activation_{key}": d.rng.uniform(0.1, 2) for key in choices[name].split()}
    options = {"transA": d.flag(), "transB": d.flag(), "alpha": d.real(), "beta": d.real(), "activation": name}
    return d.node(d.normal(5, 5), d.normal(5, 5), d.maybe(d.normal(5)), **options, **parameters)


@makes("FusedMatMul TransposeMatMul", "com.microsoft")
def fused_mat_mul(d):
    names = ["transA", "transB"] + ["transBatchA", "transBatchB"] * (d.name == "FusedMatMul")
    shape = [3] * d.int(3, 4)
    return d.node(d.normal(*shape), d.normal(*shape), alpha=d.real(), **{name: d.flag() for name in names})


@makes("Gelu BiasGelu FastGelu QuickGelu", "com.microsoft")
def gelu(d):
    x = 2 * d.normal(*d.shape(0, 3), 7)
    bias = {"BiasGelu": d.normal(x.shape[-1]), "FastGelu": d.maybe(d.normal(x.shape[-1]))}.get(d.name)
    return d.node(x, bias, alpha=d.real() if d.name == "QuickGelu" else None)


@makes("SkipLayerNormalization SkipSimplifiedLayerNormalization", "com.microsoft")
def skip_normalization(d):
    optional = [d.maybe(d.normal(8)) for _ in range(1 if "Simplified" in d.name else 2)]
    skip = d.normal(*d.pick((2, 5, 8), (1, 5, 8), (5, 8)))
    return d.node(d.normal(2, 5, 8), skip, d.normal(8), *optional, epsilon=d.maybe(0.1))


@makes("SimplifiedLayerNormalization LayerNormalization")
def layer_normalization(d):
    return d.node(d.normal(2, 5, 8), d.normal(8), epsilon=d.maybe(0.1), axis=-1, opset=13)


@makes("Attention MultiHeadAttention", "com.microsoft")
def fused_attention(d):
    fused, causal = d.name == "Attention", d.flag()
    keys, values = 5 if fused or causal else 7, d.pick(8, 6)
    masks = [d.ints(2, 1, keys), *(d.rng.random([2, *rows, keys]) < 0.7 for rows in ([], [5]))]
    for each in masks[1:]:
        each[..., 0] = True
    mask, addend = d.maybe(np.array(d.pick(*masks), np.int32)), d.maybe(d.normal(d.int(1, 2), 2, 5, keys))
    options = {"num_heads": 2, "unidirectional": causal, "scale": d.maybe(0.3)}
    x, bias = d.normal(2, 5, 8), d.normal(16 + values)
    if fused:
        sizes = None if values == 8 else [8, 8, values]
        return d.node(x, d.normal(8, 16 + values) / 3, bias, mask, None, addend, qkv_hidden_sizes=sizes, **options)
    return d.node(x, d.normal(2, keys, 8), d.normal(2, keys, values), d.maybe(bias), mask, addend, **options)


@makes("NhwcMaxPool", "com.microsoft")
def nhwc_max_pool(d):
    x = d.tensor([2, 9, 8, 3], d.pick("int8", "uint8"))
    return d.node(x, kernel_shape=d.ints(2, 2, 3), strides=d.ints(2, 1, 2), pads=d.ints(4, 0, 1), ceil_mode=d.flag())


@makes("GridSample", "com.microsoft")
def grid_sample(d):
    options = {"mode": d.pick("bilinear", "bicubic"), "padding_mode": d.pick(None, "zeros"), "align_corners": d.flag()}
    return d.node(d.normal(2, 3, 5, 6), d.normal(2, 4, 3, 2), **options)


# ---- ONNX Runtime's quantised weights ----


def byte_weights(d, *shape):
    """With seven bits, the 16-bit sums of ONNX Runtime's AVX2 kernels do not saturate."""
    return d.rng.integers(-64, 64, shape).astype(np.int8)


@makes("DynamicQuantizeMatMul MatMulIntegerToFloat", "com.microsoft")
def integer_mat_mul(d):
    each, rows = d.pick((), (1,), (6,)), d.shape(1, 2)
    weights, scale, bias = byte_weights(d, 9, 6), d.scales(*each), d.maybe(d.normal(6))
    zero = d.maybe(byte_weights(d, *each) // 8)
    zero = zero if zero is None else np.asarray(zero)
    if d.name == "DynamicQuantizeMatMul":
        return d.node(d.normal(*rows, 9), weights, scale, zero, bias)
    return d.node(d.tensor([*rows, 9], "uint8"), weights, d.scales(), scale, d.maybe(np.uint8(100)), zero, bias)


@makes("DynamicQuantizeLSTM", "com.microsoft")
def dynamic_lstm(d):
    """One step from a state of zeros, since ONNX Runtime rounds the state and lowtide does not."""
    direction = d.pick("forward", "reverse", "bidirectional")
    count = 1 + (direction == "bidirectional")
    each = d.pick((count,), (count, 20))
    weights = byte_weights(d, count, 7, 20), byte_weights(d, count, 5, 20), d.maybe(d.normal(count, 40))
    parameters = [d.scales(*each) / 4, np.zeros(each, np.int8)] * 2
    operands = d.normal(1, 3, 7), *weights, None, None, d.maybe(d.normal(count, 3, 5)), None, *parameters
    return d.node(*operands, hidden_size=5, direction=direction, outputs=3)


@makes("MatMulNBits", "com.microsoft")
def mat_mul_n_bits(d):
    bits, size, rows, depth = d.pick(2, 4, 4, 8), d.pick(16, 32, 128), d.int(1, 20), d.pick(16, 50, 128, 200)
    blocks = -(-depth // size)
    codes, scales = (
        d.tensor([rows, blocks, size * bits // 8], "uint8"),
        d.scales(*d.pick([rows * blocks], [rows, blocks])),
    )
    packed = d.tensor([rows * -(-blocks * bits // 8)], "uint8")
    zeros = d.pick(None, packed, 80 * d.scales(rows * blocks) if bits == 4 else packed)
    # ONNX Runtime ignores packed zero points once there is a g_idx.
    order = d.maybe(d.rng.integers(0, blocks, depth).astype(np.int32)) if bits == 4 and zeros is not packed else None
    operands = d.normal(*d.shape(0, 2), depth), codes, scales, zeros, order, d.maybe(d.normal(rows))
    return d.node(*operands, K=depth, N=rows, bits=bits, block_size=size, accuracy_level=d.pick(None, 1))


@makes("MatMulBnb4", "com.microsoft")
def mat_mul_bnb4(d):
    size, rows, depth = d.pick(16, 64), d.int(1, 9), d.pick(16, 33, 128)
    codes, scales = d.tensor([(rows * depth + 1) // 2], "uint8"), d.scales(-(-rows * depth // size))
    return d.node(d.normal(2, 3, depth), codes, scales, K=depth, N=rows, block_size=size, quant_type=d.int(0, 1))


@makes("GatherBlockQuantized", "com.microsoft")
def gather_block_quantized(d):
    dtype, scales = d.pick(ml_dtypes.int4, ml_dtypes.uint4, np.uint8), d.scales(9, 3)
    packed = dtype is np.uint8
    shapes = [(9, 24), (9, 2)] if packed else [(9, 40), (9, 3)]
    codes, zeros = (d.rng.integers(0, 256 if packed else 16, each).astype(dtype) for each in shapes)
    node = d.node(d.rng.integers(-9, 9, d.shape(1, 2)), codes, scales, d.maybe(zeros), block_size=16)
    node.model.graph.node[0].input[:2] = "w0", "x"
    return node


# ---- ai.onnx.ml ----


def post_transform(d):
    return d.pick(None, "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")


@makes("Scaler", "ai.onnx.ml")
def scaler(d):
    count = d.pick(1, 4)
    return d.node(d.tensor([3, 4], d.pick("float32", "int64")), offset=d.list(count), scale=d.list(count))


@makes("Normalizer", "ai.onnx.ml")
def normalizer(d):
    return d.node(d.normal(*d.pick([4], [3, 4])) * d.pick(0, 1, 1, 1), norm=d.pick("MAX", "L1", "L2"))


@makes("Binarizer", "ai.onnx.ml")
def binarizer(d):
    return d.node(d.normal(3, 4), threshold=d.real())


@makes("Imputer", "ai.onnx.ml")
def imputer(d):
    x, missing = d.normal(3, 4), d.pick(0.0, np.nan)
    x[x < 0] = missing
    return d.node(x, imputed_value_floats=d.list(d.pick(1, 4)), replaced_value_float=missing)


@makes("ArrayFeatureExtractor", "ai.onnx.ml")
def array_feature_extractor(d):
    return d.node(d.tensor([*d.shape(0, 2), 5], d.pick("float32", "int64")), d.rng.integers(0, 5, d.shape(1, 2)))


@makes("LabelEncoder", "ai.onnx.ml")
def label_encoder(d):
    types = {"int64s": np.int64, "floats": np.float32}
    keys, values = d.pick(*types), d.pick(*types)
    table = {
        f"keys_{keys}": types[keys]([4, 1, 2]).tolist(),
        f"values_{values}": types[values](d.ints(3, 5, 9)).tolist(),
    }
    default = {f"default_{values[:-1]}": d.maybe(types[values](77).item())}
    return d.node(d.rng.integers(0, 5, d.shape()).astype(types[keys]), **table, **default)


@makes("LinearRegressor", "ai.onnx.ml")
def linear_regressor(d):
    count = d.int(1, 3)
    options = {"intercepts": d.maybe(d.list(count)), "post_transform": post_transform(d)}
    return d.node(d.normal(*d.pick([4], [3, 4])), coefficients=d.list(4 * count), targets=count, **options)


@makes("LinearClassifier", "ai.onnx.ml")
def linear_classifier(d):
    count = d.int(1, 4)
    options = {"classlabels_ints": d.ints(max(count, 2), 0, 99), "post_transform": post_transform(d), "outputs": 2}
    return d.node(d.normal(*d.pick([4], [5, 4])), coefficients=d.list(4 * count), intercepts=d.list(count), **options)


def kernel(d, vectors):
    parameters = [d.rng.uniform(0.1, 0.5), d.rng.uniform(-1, 1), float(d.int(2, 4))]
    kind = d.pick("LINEAR", "POLY", "RBF", "SIGMOID")
    return {"kernel_type": kind, "kernel_params": parameters, "support_vectors": d.list(4 * vectors)}


@makes("SVMRegressor", "ai.onnx.ml")
def svm_regressor(d):
    options = {"n_supports": 5, "one_class": d.flag(), "post_transform": post_transform(d)}
    return d.node(d.normal(6, 4), coefficients=d.list(5), rho=d.list(1), **kernel(d, 5), **options)


@makes("SVMClassifier", "ai.onnx.ml")
def svm_classifier(d):
    classes = d.int(2, 4)
    counts = d.ints(classes, 1, 3)
    weights = {"coefficients": d.list((classes - 1) * sum(counts)), "rho": d.list(classes * (classes - 1) // 2)}
    options = {"classlabels_ints": d.ints(classes, 0, 99), "post_transform": post_transform(d), "outputs": 2}
    return d.node(d.normal(6, 4), vectors_per_class=counts, **weights, **kernel(d, sum(counts)), **options)


def grow(d, tree, nodes, depth):
    """Appends a random tree's nodes in preorder, and returns the id of its root."""
    mode = d.pick("LEAF", *(f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ"))) if depth else "LEAF"
    node = {"treeids": tree, "nodeids": len(nodes), "modes": mode, "featureids": d.int(0, 3), "hitrates": 1.0}
    nodes.append(node)
    node |= {"values": float(d.int(-1, 1)), "missing_value_tracks_true": d.int(0, 1)}
    node |= {f"{side}nodeids": 0 if mode == "LEAF" else grow(d, tree, nodes, depth - 1) for side in ("true", "false")}
    return node["nodeids"]


@makes("TreeEnsembleClassifier TreeEnsembleRegressor", "ai.onnx.ml")
def tree_ensemble(d):
    trees, columns, classifies = [[] for _ in range(d.int(1, 4))], d.pick(1, 3), "Classifier" in d.name
    for number, nodes in enumerate(trees):
        grow(d, number, nodes, d.int(0, 4))
    nodes = [node for tree in trees for node in tree]
    table = {f"nodes_{key}": [node[key] for node in nodes] for key in nodes[0]}
    votes = [(n["treeids"], n["nodeids"], column) for n in nodes if n["modes"] == "LEAF" for column in range(columns)]
    weights = d.pick(np.abs, np.asarray)(d.normal(len(votes)) / 3).tolist()
    lists = zip(("treeids", "nodeids", "ids", "weights"), (*zip(*votes, strict=True), weights), strict=True)
    table |= {f"{'class' if classifies else 'target'}_{key}": values for key, values in lists}
    if classifies:
        options = {"classlabels_int64s": [0, 1] if columns == 1 else [5, 9, 7], "outputs": 2}
    else:
        options = {"n_targets": columns, "aggregate_function": d.pick(None, "AVERAGE")}
    x = d.rng.choice(floats(-2, -1, 0, 1, 2, np.nan), (9, 4))
    return d.node(x, base_values=d.maybe(d.list(columns)), post_transform=post_transform(d), **table, **options)
