"""The budget, judged from outside: the system's peak stays under the promise, at every budget that is accepted."""

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node
from runner import MIB, make_model
from sampling import case_count


class RandomNetwork:
    """Convolutions and pools with odd sizes, strides, dilations and padding, joined by branches and barriers."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights = [], {}
        self.axes = 1 + seed % 3
        least, most = [(20_000, 60_000), (150, 400), (30, 60)][self.axes - 1]
        self.channels = self.pick(1, 5)
        shape = (self.pick(1, 2), self.channels, *self.random.integers(least, most, self.axes))
        self.input = self.random.standard_normal(shape, np.float32)
        self.strides_left = 2
        x = self.conv("x", self.pick(6, 20))
        for _ in range(self.pick(3, 5)):
            x = self.random.choice([self.reduce, self.residual, self.join, self.excite, self.normalise])(x)
        self.model = make_model(self.nodes, {"x": self.input}, [x], self.weights)

    def pick(self, least, most):
        return int(self.random.integers(least, most + 1))

    def add(self, kind, *inputs, **attributes):
        self.nodes.append(make_node(kind, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weight(self, *shape):
        name = f"w{len(self.weights)}"
        self.weights[name] = (self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
        return name

    def conv(self, x, channels, stride=1):
        size, dilation = 2 * self.pick(0, 2 if self.axes < 3 else 1) + 1, self.pick(1, 2)
        before = [self.pick(0, dilation * (size - 1)) for _ in range(self.axes)]
        pads = before + [dilation * (size - 1) - pad for pad in before]
        weights = self.weight(channels, self.channels, *[size] * self.axes), self.weight(channels)
        self.channels = channels
        return self.add("Conv", x, *weights, pads=pads, strides=[stride] * self.axes, dilations=[dilation] * self.axes)

    def reduce(self, x):
        self.strides_left -= 1
        stride = self.pick(2, 3) if self.strides_left >= 0 else 1
        if self.pick(0, 1):
            return self.conv(x, self.pick(8, 32), stride)
        kind = str(self.random.choice(["MaxPool", "AveragePool"]))
        return self.add(kind, x, kernel_shape=[3] * self.axes, strides=[stride] * self.axes, pads=[1] * 2 * self.axes)

    def residual(self, x):
        channels = self.channels
        return self.add("Add", x, self.conv(self.add("Relu", self.conv(x, self.pick(4, 24))), channels))

    def join(self, x):
        channels = self.channels
        joined = self.add("Concat", x, self.add("Tanh", self.conv(x, self.pick(3, 9))), axis=1)
        self.channels += channels
        return joined

    def excite(self, x):
        return self.add("Mul", x, self.add("Sigmoid", self.add("GlobalAveragePool", x)))

    def normalise(self, x):
        return self.add("InstanceNormalization", x, self.weight(self.channels), self.weight(self.channels))


def reference(model, inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def check_budgets(lowtide, model, inputs, options):
    """From one byte below the smallest budget upward."""
    expected = reference(model, inputs)
    model, inputs = lowtide.save(model), {name: lowtide.save(array) for name, array in inputs.items()}
    roomy = lowtide.plan(model, inputs, *options).report
    least = roomy["min_bytes"]
    lowtide.run(model, inputs, *options, "--budget", least - 1).assert_refused(4, f"({least} bytes)")
    most = max(roomy["planned_bytes"], least)
    for budget in sorted({least, (2 * least + most) // 3, most + MIB}):
        result = lowtide.run(model, inputs, *options, "--budget", budget)
        result.assert_promise_kept(budget)
        planned = result.report["planned_bytes"]
        assert planned == lowtide.plan(model, inputs, *options, "--budget", budget).report["planned_bytes"]
        assert result.report["data_dependent"] or planned - result.peak <= max(4 * MIB, planned / 10)
        for got, want in zip(result.outputs.values(), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
    assert lowtide.plan(model, inputs, *options, "--budget", "min").report["budget_bytes"] == least
    return least


@pytest.mark.parametrize("seed", range(case_count(12)))
def test_random_networks_keep_the_promise(lowtide, tmp_path, seed):
    network = RandomNetwork(seed)
    options = ["--threads", 1 + seed % 4, "--repeat", 1 + seed // 6]
    options += ["--spill-dir", tmp_path] if seed % 2 else []
    check_budgets(lowtide, network.model, {"x": network.input}, options)


def test_tensors_carried_past_a_count_spill(lowtide, tmp_path):
    nodes = [
        make_node("Tanh", ["x"], ["features"]),
        make_node("ReduceMean", ["features", "last"], ["means"], keepdims=0),
        make_node("Greater", ["means", "level"], ["chosen"]),
        make_node("NonZero", ["chosen"], ["places"]),
        make_node("Cast", ["places"], ["numbers"], to=1),
        make_node("ReduceMean", ["numbers"], ["middle"]),
        make_node("Mul", ["features", "middle"], ["y"]),
    ]
    x = np.random.default_rng(0).standard_normal((2000, 3000), np.float32)
    model = make_model(nodes, {"x": x}, ["y", "places"], {"last": [1], "level": np.float32(0.01)})
    assert check_budgets(lowtide, model, {"x": x}, ["--repeat", 2]) > x.nbytes
    assert check_budgets(lowtide, model, {"x": x}, ["--spill-dir", tmp_path]) < x.nbytes / 2


def test_a_size_without_a_bound_runs_but_cannot_be_promised(lowtide):
    inputs = {"x": np.arange(3, dtype=np.float32), "shape": np.array([4_000_000, 3])}
    nodes = [make_node("Expand", ["x", "shape"], ["wide"]), make_node("ReduceMax", ["wide"], ["y"])]
    model = make_model(nodes, inputs, ["y"])
    lowtide.plan(model, inputs).assert_refused(3, "no peak can be promised", "Expand")
    for budget in ("16M", "min"):
        result = lowtide.run(model, inputs, "--budget", budget)
        result.assert_promise_kept(16 * MIB)
        assert result.report["data_dependent"]
        assert result.outputs["y"].item() == 2


def test_a_profile_and_many_threads_fit_in_the_budget(lowtide):
    network = RandomNetwork(1)
    result = lowtide.run(network.model, network.input, "--budget", "min", "--profile", "--repeat", 2, "--threads", 16)
    result.assert_promise_kept(result.report["budget_bytes"])


def test_loading_a_long_model_counts(lowtide):
    nodes = [make_node("Add" if i % 2 else "Sub", [f"t{i}", "t0"], [f"t{i + 1}"], f"n{i}" * 20) for i in range(3000)]
    x = np.ones(5, np.float32)
    check_budgets(lowtide, make_model(nodes, {"t0": x}, ["t3000"]), {"t0": x}, [])
