"""Networks over a time axis of any length, built from ONNX nodes. Tensors are [batch, channels, time]."""

import itertools

import numpy as np
from onnx.helper import make_node
from onnx.numpy_helper import from_array
from runner import make_model

END = 2**62


class Net:
    """Each layer takes the name of a tensor with `channels` channels, and returns that of another."""

    def __init__(self, seed=0, channels=3):
        self.rng, self.channels = np.random.default_rng(seed), channels
        self.nodes, self.weights, self._numbers = [], {}, itertools.count()

    def __repr__(self):
        return " ".join(node.op_type for node in self.nodes)

    def model(self, *outputs, inputs=None):
        inputs = inputs or {"x": ["batch", self.channels, "time"]}
        return make_model(self.nodes, inputs, outputs, self.weights, opset=19)

    def op(self, operator, *operands, **attributes):
        """An operand is a name, or the values of a weight."""
        names = [each if isinstance(each, str) else self.weight(each) for each in operands]
        name = f"{operator}{next(self._numbers)}"
        self.nodes.append(make_node(operator, names, [name], name, **attributes))
        return name

    def weight(self, values):
        name = f"w{next(self._numbers)}"
        self.weights[name] = np.asarray(values)
        return name

    def noise(self, *shape, scale=1.0):
        return (scale * self.rng.standard_normal(shape)).astype(np.float32)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def length(self, x):
        return self.op("Shape", x, start=2)

    def _filters(self, taps):
        return self.noise(self.channels, self.channels, taps, scale=(self.channels * taps) ** -0.5)

    def conv(self, x, taps=3, pads=(0, 0), stride=1, dilation=1, **attributes):
        attributes = attributes or {"pads": pads}
        bias = self.noise(self.channels)
        return self.op("Conv", x, self._filters(taps), bias, strides=[stride], dilations=[dilation], **attributes)

    def transposed(self, x, taps=4, stride=2, pads=(0, 0), extra=0):
        bias = self.noise(self.channels)
        return self.op(
            "ConvTranspose", x, self._filters(taps), bias, strides=[stride], pads=pads, output_padding=[extra]
        )

    def pool(self, x, kind="MaxPool", taps=2, stride=2, pads=(0, 0), **attributes):
        return self.op(kind, x, kernel_shape=[taps], strides=[stride], pads=pads, **attributes)

    def pad(self, x, before, after, mode="constant", value=0.0):
        return self.op("Pad", x, [before, after], np.float32(value), [2], mode=mode)

    def pad_to_multiple(self, x, multiple, mode="constant"):
        missing = self.op("Mod", self.op("Neg", self.length(x)), [multiple])
        return self.op("Pad", x, self.op("Concat", [0], missing, axis=0), "", [2], mode=mode)

    def crop(self, x, start, end=END, step=1):
        return self.op("Slice", x, [start], end if isinstance(end, str) else [end], [2], [step])

    def resize(self, x, scale, mode="nearest", **attributes):
        return self.op("Resize", x, "", np.float32([1, 1, scale]), mode=mode, **attributes)

    def shuffle(self, x, factor):
        wide = self.op("Concat", *(self.conv(x, 1) for _ in range(factor)), axis=1)
        split = self.op("Reshape", wide, [0, factor, self.channels, -1])
        return self.op("Reshape", self.op("Transpose", split, perm=[0, 2, 3, 1]), [0, 0, -1])

    def framed(self, x, frame):
        frames = self.op("Reshape", self.pad_to_multiple(x, frame), [0, 0, -1, frame])
        return self.op("ReduceMax", frames, [3], keepdims=0)

    def between_constants(self, x, before, after):
        def fixed(frames):
            shape = self.op("Concat", self.op("Shape", x, end=2), [frames], axis=0)
            return self.op("Expand", self.noise(self.channels, frames), shape)

        return self.op("Concat", fixed(before), x, fixed(after), axis=2)

    def between_copies(self, x, before, after):
        """Repeats the first and the last frame with a concat."""
        first = self.op("Tile", self.op("Unsqueeze", self.op("Gather", x, np.int64(0), axis=2), [2]), [1, 1, before])
        return self.op("Concat", *[first][:before], x, *[self.crop(x, -1)] * after, axis=2)

    def from_start(self, x, start, end):
        """Subtracts the mean of some frames near the start."""
        return self.op("Sub", x, self.op("ReduceMean", self.crop(x, start, end), [2]))

    def crop_to_multiple(self, x, multiple):
        return self.crop(x, 0, self.op("Mul", self.op("Div", self.length(x), [multiple]), [multiple]))

    def recurrent(self, x, kind="LSTM", initial=None, **attributes):
        units, directions = self.channels, 1 + (attributes.get("direction") == "bidirectional")
        rows = units * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
        weights = [self.noise(directions, rows, units, scale=0.4) for _ in range(2)]
        if initial is None:
            shape = self.op("Concat", [directions], self.op("Shape", x, end=2), axis=0)
            initial = self.op("Expand", self.noise(units), shape)
        steps = self.op("Transpose", x, perm=[2, 0, 1])
        bias = self.noise(directions, 2 * rows)
        states = self.op(kind, steps, *weights, bias, "", initial, hidden_size=units, **attributes)
        return self.op("Transpose", self.op("ReduceSum", states, [1], keepdims=0), perm=[1, 2, 0])

    def running_mean(self, x):
        count = self.op("Range", np.int64(1), self.op("Squeeze", self.op("Add", self.length(x), [1])), np.int64(1))
        return self.op("Div", self.op("CumSum", x, np.int64(2)), self.op("Cast", count, to=1))

    def per_frame(self, x):
        """A softmax over the channels, with the batch merged into the time axis meanwhile."""
        last = self.op("Transpose", x, perm=[0, 2, 1])
        rows = self.op("Softmax", self.op("Reshape", last, [-1, self.channels]))
        mixed = self.op("MatMul", rows, self.noise(self.channels, self.channels))
        return self.op("Transpose", self.op("Reshape", mixed, self.op("Shape", last)), perm=[0, 2, 1])

    def mixed(self, x):
        """Time runs along the columns of a matrix product's second operand."""
        return self.op("MatMul", self.noise(self.channels, self.channels), x)

    def offset(self, x):
        ones = self.op("ConstantOfShape", self.op("Shape", x), value=from_array(np.float32([0.5])))
        return self.op("Add", x, ones)

    def u_net(self, x, inner, stride=2, causal=False):
        """Down, through `inner`, up, and cropped to the length of the skip that it is added to."""
        down = self.conv(x, 3, (2, 0) if causal else (1, 1), stride)
        up = self.transposed(inner(down), stride, stride)
        return self.op("Add", x, self.crop(up, 0, self.length(x)))

    # ---- Random layers ----

    def steady_layer(self, x, depth=0):
        """A layer that keeps the length."""
        taps, dilation = self.pick(1, 2, 3, 5), self.pick(1, 1, 2, 7, 20)
        reach = (taps - 1) * dilation
        before = self.pick(reach, reach // 2, int(self.rng.integers(reach + 1)))
        near = self.pick(taps - 1, taps // 2)
        mode, value = self.pick("constant", "edge", "reflect"), self.pick(0, 0.7)
        kind = self.pick("MaxPool", "AveragePool")
        layers = [
            lambda: self.conv(x, taps, (before, reach - before), dilation=dilation),
            lambda: self.conv(self.op("Tanh", self.pad(x, near, taps - 1 - near, mode, value)), taps),
            lambda: self.crop(self.conv(x, taps, (reach, reach), dilation=dilation), 0, -reach or END),
            lambda: self.conv(self.between_constants(x, near, taps - 1 - near), taps),
            lambda: self.conv(self.between_copies(x, near, taps - 1 - near), taps),
            lambda: self.from_start(x, self.pick(0, 1), self.pick(2, 4)),
            lambda: self.pool(x, kind, taps, 1, (near, taps - 1 - near)),
            lambda: self.recurrent(x, self.pick("LSTM", "GRU", "RNN")),
            lambda: self.pick(self.running_mean, self.per_frame, self.mixed, self.offset)(x),
            lambda: self.op("Add", x, self.steady_layer(self.op("Tanh", x), depth + 1)),
            lambda: self.u_net(x, lambda y: self.steady_layer(y, depth + 1), self.pick(2, 3), self.pick(False, True)),
        ]
        return self.pick(*layers[: -2 if depth > 2 else None])()

    def changing_layer(self, x):
        """A layer that changes the length or the rate."""
        taps, stride = self.pick(1, 2, 3, 4, 7), self.pick(1, 2, 2, 3)
        pads = tuple(int(self.rng.integers(taps)) for _ in range(2))
        mode = self.pick("constant", "edge", "reflect")
        counted = {"count_include_pad": self.pick(0, 1), "ceil_mode": self.pick(0, 1)}
        placing = {"coordinate_transformation_mode": self.pick("half_pixel", "asymmetric")}
        layers = [
            lambda: self.conv(x, taps, pads, stride, self.pick(1, 3)),
            lambda: self.transposed(x, taps, stride, pads, self.pick(0, stride - 1)),
            lambda: self.pool(x, "MaxPool", taps, stride, pads, ceil_mode=self.pick(0, 1)),
            lambda: self.pool(x, "AveragePool", taps, stride, pads, **counted),
            lambda: self.pad(x, self.pick(0, 2, 5), self.pick(0, 1, 4), mode, self.pick(0, -1.5)),
            lambda: self.pad_to_multiple(x, self.pick(2, 5), mode),
            lambda: self.crop(x, self.pick(0, 1, 4), self.pick(END, -1, -3), stride),
            lambda: self.resize(x, self.pick(2, 3, 0.5, 1.5), self.pick("nearest", "linear", "cubic"), **placing),
            lambda: self.shuffle(x, self.pick(2, 3)),
            lambda: self.framed(x, self.pick(2, 3)),
            lambda: self.pool(self.crop_to_multiple(x, self.pick(2, 3, 6)), "MaxPool", stride, stride),
            lambda: self.op("Concat", self.crop(x, 0, 1), self.pool(self.crop(x, 1)), axis=2),
        ]
        return self.pick(*layers)()


def random_network(seed):
    net, x = Net(seed), "x"
    outputs = []
    for _ in range(net.rng.integers(1, 6)):
        x = net.pick(net.steady_layer, net.changing_layer)(x)
        outputs.append(x)
    return net, net.model(*outputs[-net.pick(1, 1, 2) :])
