"""What the tests of `lowtide train` share: small models, a command's words, and training in NumPy to compare with."""

import numpy as np
from onnx.helper import make_node
from runner import make_model
from safetensors.numpy import load_file

FEATURES, CLASSES = 5, 3


def noise(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(np.float32)


def perceptron_weights(hidden=7):
    return {
        "first.weight": noise(FEATURES, hidden, scale=0.5),
        "first.bias": noise(hidden),
        "last.weight": noise(hidden, CLASSES, scale=hidden**-0.5),
    }


def perceptron(batch="batch", hidden=7, tail=(), outputs=("y",), constants=None):
    """y = tanh(x W + b) V. `tail` is more nodes."""
    nodes = [
        make_node("Gemm", ["x", "first.weight", "first.bias"], ["sum"]),
        make_node("Tanh", ["sum"], ["hidden"]),
        make_node("MatMul", ["hidden", "last.weight"], ["y"]),
    ]
    return make_model(
        [*nodes, *tail], {"x": [batch, FEATURES]}, outputs, perceptron_weights(hidden) | (constants or {})
    )


def segmenter(size, width=8):
    """Convolutions with BatchNorm and dropout, as exported for batches of 4; it gives each pixel's classes."""
    weights = {"a": noise(width, 2, 3, 3, scale=0.3), "b": noise(width, width, 3, 3, scale=0.1)}
    weights |= {"c": noise(CLASSES, width, 1, 1), "ratio": np.float32(0.2), "on": np.bool_(True)}
    statistics = {"scale": 1, "shift": 0, "running_mean": 0, "running_var": 1}
    weights |= {name: np.full(width, value, np.float32) for name, value in statistics.items()}
    nodes = [
        make_node("Conv", ["x", "a"], ["1"], pads=[1] * 4),
        make_node("BatchNormalization", ["1", *statistics], ["2", "mean", "variance"], training_mode=1),
        make_node("Tanh", ["2"], ["3"]),
        make_node("Dropout", ["3", "ratio", "on"], ["4"]),
        make_node("Conv", ["4", "b"], ["5"], pads=[1] * 4),
        make_node("Tanh", ["5"], ["6"]),
        make_node("Conv", ["6", "c"], ["y"]),
    ]
    return make_model(nodes, {"x": [4, 2, size, size]}, ["y"], weights)


def segments(samples, size):
    x = noise(samples, 2, size, size)
    return x, (x > 0).sum(1)


class Course:
    """A model and its data in files. Options that are given again replace the first."""

    def __init__(self, lowtide, model, inputs, targets, *options):
        self.lowtide = lowtide
        self.saved = lowtide.folder / "trained.safetensors"
        self.words = lowtide.arguments(model, inputs)
        for name, array in targets.items() if isinstance(targets, dict) else [(None, targets)]:
            self.words += ["--target", lowtide.save(array) if name is None else f"{name}={lowtide.save(array)}"]
        self.words += ["--loss", "mse", "--optimizer", "sgd", "--lr", 0.1, "--save", self.saved, *options]

    def train(self, *options, **keywords):
        self.saved.unlink(missing_ok=True)
        return self.lowtide.call("train", *self.words, "--json", *options, **keywords)

    def plan(self, *options):
        return self.lowtide.call("plan", "--train", *self.words, "--json", *options)

    def weights(self, *options):
        assert self.train(*options).report["saved"] == str(self.saved)
        return load_file(self.saved)


def loss_and_slope(loss, y, target):
    if loss == "cross-entropy":
        chances = np.exp(y) / np.exp(y).sum(1, keepdims=True)
        wanted = target if target.ndim == 2 else np.eye(CLASSES)[target]
        return -(wanted * np.log(chances)).sum() / len(y), (chances - wanted) / len(y)
    terms, slopes = {
        "mse": ((y - target) ** 2, 2 * (y - target)),
        "l1": (abs(y - target), np.sign(y - target)),
        "bce": (np.log1p(np.exp(y)) - y * target, 1 / (1 + np.exp(-y)) - target),
    }[loss]
    return terms.mean(), slopes / y.size


def train_in_numpy(batches, rates, loss="mse", optimizer="sgd", momentum=0, weight_decay=0, clip=np.inf, frozen=()):
    """The perceptron's losses and final weights, in double precision."""
    weights = {name: array.astype(np.float64) for name, array in perceptron_weights().items()}
    first, second, losses = dict.fromkeys(weights, 0), dict.fromkeys(weights, 0), []
    for step, ((x, target), rate) in enumerate(zip(batches, rates, strict=True), 1):
        hidden = np.tanh(x @ weights["first.weight"] + weights["first.bias"])
        value, slope = loss_and_slope(loss, hidden @ weights["last.weight"], target)
        losses.append(value)
        inner = slope @ weights["last.weight"].T * (1 - hidden**2)
        gradients = {"first.weight": x.T @ inner, "first.bias": inner.sum(0), "last.weight": hidden.T @ slope}
        gradients = {name: gradient for name, gradient in gradients.items() if name not in frozen}
        scale = min(1, clip / (np.sqrt(sum((g**2).sum() for g in gradients.values())) + 1e-6))
        for name, gradient in gradients.items():
            decay = weight_decay * weights[name]
            g = scale * gradient + (0 if optimizer == "adamw" else decay)
            if optimizer == "sgd":
                direction = first[name] = momentum * first[name] + g
            else:
                first[name], second[name] = 0.9 * first[name] + 0.1 * g, 0.999 * second[name] + 0.001 * g**2
                direction = first[name] / (1 - 0.9**step) / (np.sqrt(second[name] / (1 - 0.999**step)) + 1e-8)
            weights[name] -= rate * (direction + (decay if optimizer == "adamw" else 0))
    return losses, weights


def assert_close(found, expected, tolerance=2e-5):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=tolerance, atol=tolerance, err_msg=name)
