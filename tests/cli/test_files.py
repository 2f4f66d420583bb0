"""Models and arrays as people save them all give the same result."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from runner import make_model

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 100, (1, 3, 5, 4)).astype(np.float32)
WEIGHTS = {
    "w": RANDOM.integers(-9, 9, (40, 3, 1, 1)).astype(np.float32),
    "b": RANDOM.integers(-9, 9, 40).astype(np.float32),
    "shape": np.array([1, 40, -1]),
}


def expected(x=X):
    y = np.einsum("nchw,oc->nohw", x, WEIGHTS["w"][:, :, 0, 0]) + WEIGHTS["b"][:, None, None]
    return np.maximum(y, 0).reshape(1, 40, -1)


def sample(shape=X.shape):
    nodes = [
        make_node("Conv", ["x", "w", "b"], ["sum"]),
        make_node("Relu", ["sum"], ["positive"]),
        make_node("Reshape", ["positive", "shape"], ["y"]),
    ]
    return make_model(nodes, {"x": shape}, ["y"], WEIGHTS)


def assert_right(result, x=X):
    (y,) = result.outputs.values()
    np.testing.assert_array_equal(y, expected(x), strict=True)


# Models


def typed_fields(model):
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, array.shape, array.ravel()))


def constant_nodes(model):
    model.graph.node.extend(make_node("Constant", [], [t.name], value=t) for t in model.graph.initializer)
    del model.graph.initializer[:]


def constant_lists(model):
    del model.graph.initializer[1:]
    model.graph.node.append(make_node("Constant", [], ["b"], value_floats=WEIGHTS["b"].tolist()))
    model.graph.node.append(make_node("Constant", [], ["shape"], value_ints=WEIGHTS["shape"].tolist()))


def unsorted(model):
    model.graph.node.reverse()


def stale_shapes(model):
    model.graph.value_info.append(helper.make_tensor_value_info("sum", TensorProto.DOUBLE, [7, 7]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1000]))


def initializers_as_inputs(model):
    for t in model.graph.initializer:
        model.graph.input.insert(0, helper.make_tensor_value_info(t.name, t.data_type, t.dims))


def odd_names(model):
    names = {"sum": "../%s%n\n", "positive": "ü" * 5000, "w": "w\0a", "b": "w\0b"}
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for tensor in model.graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)


def unused_parts(model):
    model.graph.node.append(make_node("Unheard", ["sum"], ["debug"], domain="org.example"))
    model.graph.initializer.append(helper.make_tensor("labels", TensorProto.STRING, [1], [b"cat"]))


def named_default_domain(model):
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    model.opset_import.insert(0, helper.make_opsetid("ai.onnx.ml", 1))


def no_declared_shape(model):
    model.graph.input[0].type.tensor_type.ClearField("shape")


@pytest.mark.parametrize(
    "edit",
    [
        typed_fields,
        constant_nodes,
        constant_lists,
        unsorted,
        stale_shapes,
        initializers_as_inputs,
        odd_names,
        unused_parts,
        named_default_domain,
        no_declared_shape,
    ],
)
def test_model_as_saved(lowtide, edit):
    model = sample()
    edit(model)
    assert_right(lowtide.run(model, X))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
@pytest.mark.parametrize("count", [3, 300])
def test_typed_field_of_every_type(lowtide, dtype, count):
    values = (np.arange(count) * 77_777_777_777 - 100).astype("i2" if dtype == "f2" else "i8").astype(dtype)
    tensor = helper.make_tensor("c", helper.np_dtype_to_tensor_dtype(values.dtype), [count], values)
    model = make_model([make_node("Constant", [], ["y"], value=tensor)], {}, ["y"])
    np.testing.assert_array_equal(lowtide.run(model, {}).outputs["y"], values, strict=True)


def test_bfloat16_output_becomes_float32(lowtide):
    model = make_model([make_node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16)], {"x": X}, ["y"])
    np.testing.assert_array_equal(lowtide.run(model, X).outputs["y"], X, strict=True)


def save_external(folder, **options):
    folder.mkdir(parents=True)
    onnx.save(sample(), folder / "model.onnx", save_as_external_data=True, size_threshold=0, **options)
    return folder / "model.onnx"


@pytest.mark.parametrize("options", [{"location": "my weights.bin"}, {"all_tensors_to_one_file": False}])
def test_external_data(lowtide, tmp_path, options):
    assert_right(lowtide.run(save_external(tmp_path / "model", **options), X))


def test_external_data_behind_a_hubs_links(lowtide, tmp_path):
    blobs, snapshot = save_external(tmp_path / "blobs", location="weights").parent, tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    for number, file in enumerate(list(blobs.iterdir())):
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
        file.rename(blobs / str(number))
    assert_right(lowtide.run(snapshot / "model.onnx", X))


def test_weights_stay_in_the_file(lowtide):
    weight = RANDOM.integers(-2, 3, (4096, 2048)).astype(np.float32)
    model = make_model([make_node("MatMul", ["x", "w"], ["y"])], {"x": [1, 4096]}, ["y"], {"w": weight})
    typed = model.graph.initializer[0]
    # A packed float_data field differs from raw_data in its tag alone.
    packed = typed.SerializeToString().replace(b"\x4a\x80\x80\x80\x10", b"\x22\x80\x80\x80\x10", 1)
    typed.ParseFromString(packed)
    assert len(typed.float_data) == weight.size
    result = lowtide.run(model, np.ones((1, 4096), np.float32), "--budget", "12M")
    result.assert_promise_kept(12 * 2**20)
    np.testing.assert_array_equal(result.outputs["y"][0], weight.sum(0))


# Arrays


@pytest.mark.parametrize(
    "dtype", ["<f2", ">f2", ">f4", "<f8", ">f8", "i1", ">i2", "<i4", ">i8", "u1", ">u2", ">u4", "<u8", "?"]
)
def test_array_of_any_type(lowtide, dtype):
    x = X.astype(dtype)
    assert_right(lowtide.run(sample(), x), x.astype(np.float32))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("x", [np.asfortranarray(X), np.asfortranarray(X[0].astype(">f8")), X[0], X[None]])
def test_array_in_any_version_order_and_batch(lowtide, tmp_path, version, x):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    assert_right(lowtide.run(sample(), tmp_path / "x.npy"))


@pytest.mark.parametrize("shape", [["batch", 3, "height", "width"], [None, 3, -1, -1], [1, 3, "size", "size"]])
def test_dynamic_axes(lowtide, shape):
    assert_right(lowtide.run(sample(shape), X[0]))


def test_only_an_opset_after_the_newest_gets_a_warning(lowtide):
    model = sample()
    for ahead in (0, 1):
        model.opset_import[0].version = 29 + ahead
        result = lowtide.run(model, X)
        np.testing.assert_array_equal(result.outputs["y"], expected())
        assert ("is newer than lowtide" in result.stderr) == bool(ahead)


def test_a_budget_without_its_unit_is_named_in_bytes(lowtide):
    lowtide.run(sample(), X, "--budget", "32").assert_refused(4, "a budget of 32 bytes")
