"""The ai.onnx.ml tail of a classifier, with its class names, and a model's metadata: in Python and in the command."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from runner import Runner, make_model
from single_node import normal, run_in_onnx_runtime

import lowtide

NAMES = ["bolt", "écrou 🔩", 'ri"vet\x1b[2J', ""]
X = normal(np.random.default_rng(1), 5, 4)


def ml(operator, inputs, outputs, **attributes):
    return helper.make_node(operator, inputs.split(), outputs.split(), domain="ai.onnx.ml", **attributes)


def strings(name):
    return helper.make_tensor_value_info(name, TensorProto.STRING, None)


def maps(name, keys=TensorProto.STRING):
    one = helper.make_map_type_proto(keys, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    return helper.make_value_info(name, helper.make_sequence_type_proto(one))


def tail(nodes, outputs, **weights):
    best = helper.make_node("ArgMax", ["x"], ["best"], axis=1, keepdims=0)
    return make_model([best, *nodes], {"x": X}, outputs, weights)


def extracted():
    nodes = [ml("ArrayFeatureExtractor", "names best", "label"), ml("ZipMap", "x", "scores", classlabels_strings=NAMES)]
    return tail(nodes, [strings("label"), maps("scores")], names=np.array(NAMES, object))


LINEAR = {"coefficients": X[:4].ravel().tolist(), "intercepts": [0.0] * 4, "classlabels_strings": NAMES}
TAILS = {
    "extracted": extracted(),
    "numbered": tail([ml("ZipMap", "x", "y", classlabels_int64s=[7, 3, 9, 1])], [maps("y", TensorProto.INT64)]),
    "encoded": tail([ml("LabelEncoder", "best", "y", keys_int64s=[0, 3], values_strings=NAMES[:2])], [strings("y")]),
    "mapped there and back": tail(
        [
            ml("CategoryMapper", "best", "y", cats_int64s=[1, 3], cats_strings=NAMES[:2], default_string="other"),
            ml("CategoryMapper", "y", "z", cats_int64s=[5, 6], cats_strings=["other", NAMES[1]], default_int64=-4),
        ],
        [strings("y"), "z"],
    ),
    "linear": tail(
        [
            ml("LinearClassifier", "x", "label raw", post_transform="LOGISTIC", **LINEAR),
            ml("Normalizer", "raw", "p", norm="L1"),
            ml("ZipMap", "p", "scores", classlabels_strings=NAMES),
        ],
        [strings("label"), maps("scores")],
    ),
    "gathered from a constant": tail(
        [
            helper.make_node("Constant", [], ["names"], value_strings=NAMES),
            helper.make_node("Gather", ["names", "best"], ["y"]),
        ],
        [strings("y")],
    ),
}


@pytest.mark.parametrize("name", TAILS)
def test_results_are_those_of_onnx_runtime(name):
    model = TAILS[name]
    for budget in (None, "min"):
        outputs = lowtide.Session(model, budget=budget).run(None, {"x": X})
        for got, want in zip(outputs, run_in_onnx_runtime(model, {"x": X}), strict=True):
            if isinstance(want, list):
                assert got == [pytest.approx(row, abs=1e-6) for row in want]
            else:
                np.testing.assert_array_equal(got, want, strict=True)


def test_types_are_those_of_onnx_runtime():
    for model in (TAILS["extracted"], TAILS["numbered"]):
        theirs = onnxruntime.InferenceSession(model.SerializeToString()).get_outputs()
        assert [port.type for port in lowtide.Session(model).get_outputs()] == [port.type for port in theirs]


def test_argmax_gives_the_column_of_the_best_key():
    label, scores = lowtide.Session(extracted(), argmax=True).run(None, {"x": X})
    assert label.ravel().tolist() == [NAMES[column] for column in scores] == [NAMES[column] for column in X.argmax(1)]


def test_the_command_writes_names(tmp_path):
    result = Runner(tmp_path).run(extracted(), X)
    assert result.outputs["label"].tolist() == [[NAMES[column] for column in X.argmax(1)]]
    np.testing.assert_array_equal(result.outputs["scores"], X)
    assert [(each["kind"], each.get("keys")) for each in result.report["outputs"]] == [
        ("strings", None),
        ("maps", NAMES),
    ]


@pytest.mark.parametrize(
    ("nodes", "output", "cause"),
    [
        ([helper.make_node("Cast", ["names"], ["y"], to=TensorProto.FLOAT)], "y", "a tensor of strings"),
        ([helper.make_node("Identity", ["names"], ["y"])], "y", "not the kind of value"),
        ([helper.make_node("Identity", ["best"], ["y"])], strings("y"), "not the kind of value"),
        ([helper.make_node("Concat", ["names", "far"], ["y"], axis=0)], strings("y"), "the index of a string"),
        ([helper.make_node("Identity", ["x"], ["y"])], maps("y"), "no ZipMap names its keys"),
        ([ml("ZipMap", "x", "y", classlabels_strings=NAMES[:3])], maps("y"), "there are 4 scores"),
        ([ml("ArrayFeatureExtractor", "names far", "y")], strings("y"), "the index"),
        ([ml("LabelEncoder", "best", "y", keys_strings=NAMES, values_int64s=[1] * 4)], "y", "keys of its input's type"),
    ],
)
def test_a_mistake_is_named(nodes, output, cause):
    model = tail(nodes, [output], names=np.array(NAMES, object), far=np.array([99]))
    with pytest.raises(lowtide.DataError, match=cause):
        lowtide.Session(model).run(None, {"x": X})


def described():
    model = extracted()
    model.producer_name, model.domain, model.doc_string, model.model_version = (
        "maker",
        "org.example",
        "Sorts\nparts.",
        7,
    )
    model.graph.doc_string = "One layer."
    onnx.helper.set_model_props(model, {"stride": "32", "alphabet": "é" * 100_000, "\x1b[2J": ""})
    return model


def test_metadata_are_those_of_onnx_runtime():
    theirs = onnxruntime.InferenceSession(described().SerializeToString()).get_modelmeta()
    ours = lowtide.Session(described(), budget="min").get_modelmeta()
    assert vars(ours) == {name: getattr(theirs, name) for name in vars(ours)}
    assert lowtide.Session(extracted()).get_modelmeta().custom_metadata_map == {}


def test_the_command_describes_a_model(tmp_path):
    runner = Runner(tmp_path)
    path = runner.save(described())
    info = json.loads(runner.call("info", path, "--json").stdout)
    meta = vars(lowtide.Session(path).get_modelmeta())
    assert {name: info["metadata" if name == "custom_metadata_map" else name] for name in meta} == meta
    assert info["inputs"] == [{"name": "x", "kind": "tensor", "dtype": "float32", "shape": [5, 4]}]
    assert info["outputs"][1] == {
        "name": "scores",
        "kind": "maps",
        "dtype": "float32",
        "shape": [None, 4],
        "keys": NAMES,
    }
    text = runner.call("info", path).stdout
    assert "stride: 32" in text
    assert "as maps: bolt, écrou" in text
    assert "\x1b" not in text
    runner.call("info", path, "--budget", "1M").assert_refused(2, "only --json")
    runner.call("info", tmp_path / "absent.onnx").assert_refused(1, "absent.onnx")
