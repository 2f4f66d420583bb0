"""PNG and JPEG files go in and PNG files come out, with Pillow's pixels and inside the budget."""

import io
import resource
import runpy
import signal
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from image_files import CHANNELS, GREY, GREY_ALPHA, PALETTE, RGB, RGBA, chunk, encoded, exif, identity, noise, png
from onnx.helper import make_node
from PIL import Image, ImageOps
from runner import BINARY, MIB, ROOT, make_model

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
AS_PNG = ("--output-format", "png")
PIXELS = noise(21, 35)
# Decoders of JPEG may round differently.
JPEG_TOLERANCE = 2


def with_weights(nodes, outputs=("y",), **shapes):
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    return make_model(nodes, {"x": [1, 3, "h", "w"]}, outputs, weights)


def as_pillow_reads(data, channels=3):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    return np.atleast_3d((image.convert("RGBA") if image.mode == "P" else image).convert(MODES[channels]))


def written(result, index=0):
    return np.asarray(Image.open(result.report["outputs"][index]["path"]))


def assert_reads_as_pillow(lowtide, given, data, channels=3, *options):
    result = lowtide.run(identity([1, channels, "h", "w"]), given(data), "--scale", 1, *options)
    tolerance = 0 if data.startswith(b"\x89PNG") else JPEG_TOLERANCE
    np.testing.assert_allclose(
        result.outputs["y"][0].transpose(1, 2, 0), as_pillow_reads(data, channels), atol=tolerance
    )
    return result


# ---- Pixels ----


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("colour", "bits"),
    [(GREY, 1), (GREY, 4), (GREY, 8), (PALETTE, 2), (PALETTE, 8), (GREY_ALPHA, 8), (RGB, 8), (RGBA, 8)],
)
def test_kinds_of_png(lowtide, given, colour, bits, interlaced):
    palette = chunk(b"PLTE", noise(1, 2**bits).tobytes()) + chunk(b"tRNS", b"\0\x80") if colour == PALETTE else b""
    data = png(noise(21, 35, CHANNELS[colour], bits), colour, bits, interlaced, palette)
    for channels in (1, 4) if interlaced else (2, 3):
        assert_reads_as_pillow(lowtide, given, data, channels)


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (2, 3), (5, 4)])
def test_interlaced_png_with_empty_passes(lowtide, given, size):
    assert_reads_as_pillow(lowtide, given, png(noise(*size), interlaced=True))


@pytest.mark.parametrize(("colour", "interlaced"), [(GREY, False), (GREY_ALPHA, True), (RGB, True), (RGBA, False)])
def test_sixteen_bits_are_kept(lowtide, given, colour, interlaced):
    samples = noise(21, 35, CHANNELS[colour], 16)
    result = lowtide.run(identity([1, "c", "h", "w"]), given(png(samples, colour, 16, interlaced)))
    np.testing.assert_allclose(result.outputs["y"][0].transpose(1, 2, 0), samples / 65535, rtol=1e-6)


def test_integer_models_get_unscaled_samples(lowtide, given):
    samples = noise(21, 35, 1, 16)
    path, plane = given(png(samples, GREY, 16)), samples[..., 0]
    assert np.array_equal(written(lowtide.run(identity(plane), path, *AS_PNG)), plane)
    of_bytes = identity(plane.astype(np.uint8))
    lowtide.run(of_bytes, path, *AS_PNG).assert_refused(3, str(path), "does not fit uint8")
    assert np.array_equal(written(lowtide.run(of_bytes, given(png(samples >> 8, GREY, 16)), *AS_PNG)), plane >> 8)


@pytest.mark.parametrize(("bits", "interlaced"), [(2, False), (4, True), (8, False)])
def test_a_mask_with_a_palette_gives_its_labels(lowtide, given, bits, interlaced):
    labels, colours = noise(21, 35, 1, bits), noise(1, 2**bits)
    path, plane = given(png(labels, PALETTE, bits, interlaced, chunk(b"PLTE", colours.tobytes()))), labels[..., 0]
    for mask in (plane.astype(np.int64), plane.astype(np.int32)[None, None]):
        assert np.array_equal(lowtide.run(identity(mask), path).outputs["y"], mask)
    lowtide.run(identity(plane.astype(np.uint8)), path).assert_refused(3, str(path), "palette", "grey image")
    picture = colours[0, plane][None]
    assert np.array_equal(lowtide.run(identity(picture), path).outputs["y"], picture)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_a_palette_of_greys_gives_its_values(lowtide, given, dtype):
    indices, greys = noise(21, 35, 1, 2), np.array([255, 0, 7, 3], np.uint8)
    path = given(png(indices, PALETTE, 2, False, chunk(b"PLTE", greys.repeat(3).tobytes())))
    mask = greys[indices[..., 0]].astype(dtype)
    assert np.array_equal(lowtide.run(identity(mask), path).outputs["y"], mask)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(("mode", "subsampling"), [("L", 0), ("RGB", 0), ("RGB", 1), ("RGB", 2), ("CMYK", 0)])
def test_kinds_of_jpeg(lowtide, given, tmp_path, mode, subsampling, progressive):
    data = encoded(noise(43, 35, len(mode)), "JPEG", mode, subsampling=subsampling, progressive=progressive)
    assert_reads_as_pillow(lowtide, given, data)
    if progressive:
        assert assert_reads_as_pillow(lowtide, given, data, 3, "--spill-dir", tmp_path).report["spill_bytes"] > 0


@pytest.mark.parametrize("orientation", range(10))
def test_orientations(lowtide, given, tmp_path, orientation):
    assert_reads_as_pillow(lowtide, given, encoded(PIXELS, "JPEG", exif=exif(orientation)))
    late = chunk(b"eXIf", exif(orientation, "<").removeprefix(b"Exif\0\0"))
    assert_reads_as_pillow(lowtide, given, png(PIXELS, after=late), 3, "--spill-dir", tmp_path, "--repeat", 2)


def test_metadata_is_skipped_whatever_its_size(lowtide, given):
    text = png(PIXELS, before=chunk(b"tEXt", b"Comment\0" + b"a" * 8 * MIB))
    profile = encoded(PIXELS, "JPEG", icc_profile=bytes(4 * MIB), exif=b"Exif\0\0MM\0*\xff\xff\xff\xff")
    for data, expected in (text, PIXELS), (profile, as_pillow_reads(encoded(PIXELS, "JPEG"))):
        result = lowtide.run(identity(), given(data), "--budget", "min", *AS_PNG)
        result.assert_promise_kept()
        np.testing.assert_allclose(written(result), expected, atol=JPEG_TOLERANCE)


@pytest.mark.parametrize(
    ("shape", "channels"),
    [([1, 21, 35, 3], 3), ([3, 21, 35], 3), (["h", "w", 3], 3), (None, 3), (["n", "h", "w"], 1), (["h", "w"], 1)],
)
@pytest.mark.parametrize("layout", [(), ("--layout", "channels-first")])
def test_the_model_chooses_the_layout(lowtide, given, shape, channels, layout):
    data = png(PIXELS)
    result = lowtide.run(identity(shape), given(data), *AS_PNG, *layout)
    assert np.array_equal(np.atleast_3d(written(result)), as_pillow_reads(data, channels))


@pytest.mark.parametrize("shape", [["n", "h", "w"], [1, "h", 35]])
@pytest.mark.parametrize("layout", ["channels-first", "channels-last"])
def test_a_layout_does_not_turn_a_grey_image(lowtide, given, shape, layout):
    """An array of three axes would be a signal, with channels to move."""
    grey = noise(21, 35, 1)
    path, plane = given(png(grey, GREY)), grey[..., 0]
    model = make_model([make_node("Squeeze", ["x", "batch"], ["y"])], {"x": shape}, ["y"], {"batch": [0]})
    for word in layout, f"x={layout}":
        assert np.array_equal(lowtide.run(model, path, "--scale", 1, "--layout", word).outputs["y"], plane)
    result = lowtide.run(identity(shape), plane / np.float32(255), "--layout", f"y={layout}", *AS_PNG)
    assert np.array_equal(written(result), plane)


@pytest.mark.parametrize("shape", [["h", "w", 3], [3, "h", "w"], [1, 35, 3], [3, 1, 35]])
def test_one_row_without_a_batch_axis_keeps_its_colours(lowtide, given, shape):
    assert np.array_equal(written(lowtide.run(identity(shape), given(png(PIXELS[:1])), *AS_PNG)), PIXELS[:1])


@pytest.mark.parametrize("channels", MODES)
def test_a_layout_tells_a_row_from_a_narrow_grey_image(lowtide, channels):
    model, row = identity(["a", "b", "c"]), noise(1, 35, channels)
    words = model, row, *AS_PNG, "--output-scale", 1
    assert np.array_equal(written(lowtide.run(*words)), row[0])
    assert np.array_equal(np.atleast_3d(written(lowtide.run(*words, "--layout", "y=channels-last"))), row)


def test_labels_three_pixels_wide_are_no_row_of_colours(lowtide, given):
    model, pixels = identity([1, 3, 21, 3]), PIXELS[:, :3]
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    result = lowtide.run(
        model, given(png(pixels)), *AS_PNG, "--argmax", "--layout", "y=channels-last", "--channel-axis", 1
    )
    assert np.array_equal(written(result), pixels.argmax(2))


def test_a_layout_reaches_the_arrays_beside_an_image(lowtide, given):
    nodes = [make_node("Sub", ["x", "other"], ["difference"]), make_node("Add", ["difference", "bias"], ["y"])]
    model = make_model(nodes, {"x": [1, 3, "h", "w"], "other": [1, 3, "h", "w"], "bias": [1]}, ["y"])
    inputs = {"x": given(png(PIXELS)), "other": PIXELS // 2, "bias": np.float32([1])}
    result = lowtide.run(model, inputs, "--layout", "channels-last", "--scale", 1)
    assert np.array_equal(result.outputs["y"][0], PIXELS - PIXELS // 2 + 1)


@pytest.mark.parametrize("channels", MODES)
def test_floats_are_scaled_rounded_and_clipped(lowtide, channels):
    x = np.random.default_rng(0).uniform(-1, 3, (1, channels, 7, 9)).astype(np.float32)
    x[0, 0, 0, :2] = np.inf, -np.inf
    for scale, options in (255, ()), (100, ("--output-scale", 100)):
        expected = np.rint(x[0] * scale).clip(0, 255).transpose(1, 2, 0)
        assert np.array_equal(np.atleast_3d(written(lowtide.run(identity(x), x, *AS_PNG, *options))), expected)


def test_a_photograph_becomes_a_mask(lowtide, given):
    model = with_weights([make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)], w=(7, 3, 3, 3))
    options = "--mean", "0.4,0.5,0.6", "--std", 0.2, "--pad-to", 16, "--argmax"
    expected = lowtide.run(model, PIXELS, "--layout", "channels-last", "--scale", "1/255", *options).outputs["y"][0]
    assert len(np.unique(expected)) == 7
    assert np.array_equal(written(lowtide.run(model, given(png(PIXELS)), *options, *AS_PNG)), expected)


@pytest.mark.parametrize("kind", ["png", "tiff"])
@pytest.mark.parametrize("own_argmax", [False, True])
def test_a_mask_has_colours_and_reads_back_as_its_labels(lowtide, kind, own_argmax):
    scores = np.random.default_rng(0).random((1, 256, 40, 50), np.float32)
    labels = scores.argmax(1)
    node = make_node("ArgMax", ["x"], ["y"], axis=1, keepdims=0) if own_argmax else make_node("Relu", ["x"], ["y"])
    options = ["--output-format", kind, "--channel-axis", "x=1", *["--argmax"] * (not own_argmax)]
    path = lowtide.run(make_model([node], {"x": scores}, ["y"]), scores, *options).report["outputs"][0]["path"]
    mask = Image.open(path)
    colours = np.reshape(mask.getpalette(), (256, 3))
    assert mask.mode == "P" and np.array_equal(mask, labels[0])
    assert len(np.unique(colours, axis=0)) == 256 and colours[1:8].max(1).min() >= 128
    for dtype in np.uint8, np.int64, np.float32:
        result = lowtide.run(identity(labels.astype(dtype)), path, *["--scale", 1] * (dtype is np.float32))
        assert np.array_equal(result.outputs["y"], labels)


def test_intensities_get_no_palette(lowtide):
    for x in PIXELS[None, ..., 0], PIXELS[None, ..., 0] / np.float32(255):
        assert Image.open(lowtide.run(identity(x), x, *AS_PNG).report["outputs"][0]["path"]).mode == "L"


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"exif": exif(6)}, {"exif": exif(2), "lossless": True}])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_kinds_of_webp(lowtide, given, mode, options):
    assert_reads_as_pillow(lowtide, given, encoded(noise(21, 35, len(mode)), "WEBP", mode, **options), len(mode))


def test_webp_is_held_whole_inside_the_budget(lowtide, given):
    data = encoded(noise(500, 600, 4), "WEBP", "RGBA", lossless=True, method=0, quality=0)
    result = lowtide.run(identity(), path := given(data), "--budget", "min")
    result.assert_promise_kept()
    lowtide.run(identity(), path, "--budget", "5M").assert_refused(4, str(path), "cannot be read by rows")
    lowtide.run(identity(), given(data[:-9])).assert_refused(3, str(path), "cut short")
    animation = encoded(PIXELS, "WEBP", save_all=True, append_images=[Image.fromarray(255 - PIXELS)])
    lowtide.run(identity(), given(animation)).assert_refused(3, str(path), "animation")


# ---- Budgets ----

LARGE, WIDE = noise(700, 800), noise(12, 30_000)
BUFFERED = {
    "progressive": lambda: encoded(LARGE, "JPEG", progressive=True, quality=5, subsampling=0),
    "turned": lambda: encoded(LARGE, "JPEG", exif=exif(6), quality=5),
    "upside down": lambda: png(LARGE, before=chunk(b"eXIf", exif(3)[6:])),
    "wide, progressive and turned": lambda: encoded(WIDE, "JPEG", exif=exif(8), progressive=True, quality=5),
}
BY_ROWS = {
    "JPEG": lambda: encoded(LARGE, "JPEG", quality=5),
    "interlaced": lambda: png(LARGE, interlaced=True),
    "wide JPEG": lambda: encoded(WIDE, "JPEG", quality=5),
    "wide and interlaced": lambda: png(WIDE, interlaced=True),
}


@pytest.mark.parametrize("kind", BY_ROWS | BUFFERED)
def test_the_smallest_budget_is_kept(lowtide, given, tmp_path, kind):
    data = (BY_ROWS | BUFFERED)[kind]()
    path, expected, promised = given(data), as_pillow_reads(data), []
    for options in [(), ("--spill-dir", tmp_path)][: 1 + (kind in BUFFERED)]:
        result = lowtide.run(identity(), path, "--budget", "min", *AS_PNG, *options)
        result.assert_promise_kept()
        assert np.abs(written(result).astype(np.int16) - expected).max() <= JPEG_TOLERANCE
        promised.append(result.report["planned_bytes"])
    if kind in BUFFERED:
        assert promised[0] - promised[1] >= 0.9 * expected.nbytes
        lowtide.run(identity(), path, "--budget", promised[1], *AS_PNG).assert_refused(4, str(path), "spilled")
    elif expected.shape == LARGE.shape:
        assert promised[0] < lowtide.plan(identity(), given(png(PIXELS)), *AS_PNG).report["min_bytes"] + LARGE.size


def test_a_run_without_images_does_not_pay_for_the_libraries(lowtide):
    array = lowtide.run(identity(), PIXELS, "--layout", "channels-last", "--budget", "min")
    array.assert_promise_kept()
    image = lowtide.plan(identity(), PIXELS, "--layout", "channels-last", *AS_PNG)
    assert image.report["min_bytes"] - array.report["planned_bytes"] > MIB / 2


CONVOLVED = make_node("Conv", ["x", "w"], ["c"], pads=[1] * 4)
ORDERS = {
    "skip connection": [CONVOLVED, make_node("Add", ["x", "c"], ["y"])],
    "two passes": [CONVOLVED, make_node("GlobalAveragePool", ["c"], ["mean"]), make_node("Sub", ["x", "mean"], ["y"])],
    "by columns": [CONVOLVED, make_node("Transpose", ["c"], ["y"], perm=[0, 1, 3, 2])],
    "along columns": [CONVOLVED, make_node("Softmax", ["c"], ["s"], axis=2), make_node("Add", ["s", "x"], ["y"])],
    "twice over": [CONVOLVED, make_node("Concat", ["x", "c"], ["y"], axis=2)],
}


@pytest.mark.parametrize("order", ORDERS)
def test_models_that_go_through_the_pixels_in_any_order(lowtide, given, tmp_path, order):
    pixels, model = noise(150, 200), with_weights(ORDERS[order], ["y", "c"], w=(3, 3, 3, 3))
    x = pixels.transpose(2, 0, 1)[None] / np.float32(255)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    for options in (), ("--budget", "min"), ("--budget", "min", "--spill-dir", tmp_path):
        result = lowtide.run(model, given(png(pixels)), *AS_PNG, *options)
        result.assert_promise_kept()
        for index, y in enumerate(expected):
            assert np.abs(written(result, index) - 255 * y[0].transpose(1, 2, 0).clip(0, 1)).max() < 0.51


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_model_in_phases_and_in_any_precision(lowtide, given, precision):
    nodes = [
        CONVOLVED,
        make_node("ReduceMax", ["c"], ["most"], axes=[0, 1, 2], keepdims=0),
        make_node("Greater", ["most", "least"], ["kept"]),
        make_node("Compress", ["x", "kept"], ["y"], axis=3),
    ]
    weights = {"w": np.ones((1, 3, 3, 3), np.float32), "least": np.float32([-1, 99] * 17 + [99])}
    model = make_model(nodes, {"x": [1, 3, "h", "w"]}, ["y"], weights, opset=13)
    result = lowtide.run(model, given(png(PIXELS)), *AS_PNG, "--precision", precision, "--budget", "min")
    result.assert_promise_kept()
    assert result.report["data_dependent"]
    np.testing.assert_allclose(written(result), PIXELS[:, :34:2], atol=precision == "bf16")


def test_the_example(given, tmp_path, monkeypatch, capsys):
    photograph = given(encoded(noise(90, 120), "JPEG", exif=exif(6)))
    words = ["--photograph", photograph, "--steps", 2, "--budget", "8M", "--folder", tmp_path, "--lowtide", BINARY]
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", ["example", *map(str, words)])
    runpy.run_path(f"{ROOT}/examples/enlarge_photograph.py", run_name="__main__")
    assert "from PyTorch's" in capsys.readouterr().out
    assert Image.open(tmp_path / "enlarged.png").size == (180, 240)


# ---- Refusals ----

SOUND = {
    "PNG": png(PIXELS),
    "interlaced": png(PIXELS, interlaced=True),
    "JPEG": encoded(PIXELS, "JPEG", quality=95),
    "progressive": encoded(PIXELS, "JPEG", quality=95, progressive=True),
}
TOP_ROW = make_model(
    [make_node("Slice", ["x", "zero", "one", "two"], ["y"])],
    {"x": [1, 3, "h", "w"]},
    ["y"],
    {"zero": [0], "one": [1], "two": [2]},
)


@pytest.mark.parametrize("kind", SOUND)
def test_damage_is_found_even_in_rows_that_the_model_does_not_read(lowtide, given, kind):
    data = SOUND[kind]
    for length in 4, 30, len(data) // 2, len(data) - (4 if kind == "JPEG" else 1):
        lowtide.run(TOP_ROW, path := given(data[:length]), *AS_PNG).assert_refused(3, str(path), "cut short")
    in_header, in_pixels = data[:4] + bytes(30) + b"\xff\xd9" + data[36:], data[:-100] + b"\xff\xd9" + data[-98:]
    lowtide.run(TOP_ROW, path := given(in_header), *AS_PNG).assert_refused(3, str(path), "cannot decode")
    result = lowtide.run(TOP_ROW, path := given(in_pixels), *AS_PNG)
    if data.startswith(b"\x89PNG"):
        result.assert_refused(3, str(path), "cannot decode")
    else:  # Pillow reads it, so it is read
        assert result.status == 0 and result.stderr.count(f"warning: {path}: some of its pixels may be wrong") == 1


RESTARTING = encoded(PIXELS, "JPEG", restart_marker_blocks=1)
UNTIDY = {
    "zeros before the end": SOUND["JPEG"][:-2] + bytes(32) + b"\xff\xd9",
    "zeros between scans": SOUND["progressive"].replace(b"\xff\xda", bytes(9) + b"\xff\xda"),
    "zeros before a restart": RESTARTING.replace(b"\xff\xd1", bytes(20) + b"\xff\xd1"),
    "zeros for the end": SOUND["JPEG"][:-2] + bytes(32),
    "a video after the end": SOUND["JPEG"] + bytes(range(256)),
    "a lost restart": RESTARTING.replace(b"\xff\xd2", b"\xff\xd4", 1),
    "an early end": SOUND["JPEG"][:-100] + b"\xff\xd9",
}


@pytest.mark.parametrize("kind", UNTIDY)
def test_a_jpeg_that_pillow_reads_is_read(lowtide, given, kind):
    result = assert_reads_as_pillow(lowtide, given, UNTIDY[kind])
    assert ("may be wrong" in result.stderr) == (kind in ("a lost restart", "an early end"))


@pytest.mark.parametrize("kind", ["BMP", "PPM", "GIF", "ICO", "QOI", "DDS"])
def test_a_format_that_is_not_read_is_named(lowtide, given, kind):
    path = given(encoded(PIXELS, kind))
    lowtide.run(identity(), path).assert_refused(3, str(path), kind, "image", "convert the picture to PNG")


def test_a_huge_header_is_refused_by_the_budget(lowtide, given):
    data = SOUND["progressive"]
    size = data.index(b"\xff\xc2") + 5
    result = lowtide.run(identity(), given(data[:size] + b"\xff\0\xff\0" + data[size + 4 :]), "--budget", "16M")
    result.assert_refused(4, "cannot be read by rows")
    assert result.peak <= 16 * MIB


def test_what_does_not_fit_is_named(lowtide, given):
    path = given(SOUND["PNG"])
    lowtide.run(identity([1, 3, 8, 8]), path).assert_refused(3, str(path), "21x35x3")
    lowtide.run(identity([1, 5, "h", "w"]), path).assert_refused(3, str(path), "x5")
    lowtide.run(identity([9]), path).assert_refused(3, str(path), "too few axes")
    for shape in (1, 5, 6, 6), (2, 3, 6, 7), (9,), (1, 3, 0, 0):
        x = np.zeros(shape, np.float32)
        lowtide.run(identity(x), x, *AS_PNG).assert_refused(3, "y.png", "one image of 1 to 4 channels")
    lowtide.run(identity(), path, "--output-format", "gif").assert_refused(2, "npy, png or tiff")
    lowtide.run(identity(), path, "--output-scale", 2).assert_refused(2, "--output-format png")


def test_an_image_is_never_replaced_or_left_half_written(lowtide, given, tmp_path):
    command = ["run", lowtide.save(identity()), "--input", given(SOUND["PNG"], "y.png"), *AS_PNG, "--output-dir"]
    lowtide.call(*command, tmp_path).assert_refused(2, "would replace")
    assert (tmp_path / "y.png").read_bytes() == SOUND["PNG"]
    limit, folder = (resource.RLIMIT_FSIZE, (900, 900)), tmp_path / "full"
    result = lowtide.call(*command, folder, output_dir=folder, preexec_fn=lambda: resource.setrlimit(*limit))
    result.assert_refused(1, "y.png", "write")


def test_ctrl_c_stops_the_decoder(lowtide, given, tmp_path):
    """The file lacks its last rows, which a decoder that went on would find after 16 GB of pixels."""
    side, deflate = 999_999, zlib.compressobj()
    first, later = (deflate.compress(bytes(8 * (side + 1))) + deflate.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, GREY, 0, 0, 0))
    path = given(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", first + later * 2000) + chunk(b"IEND", b""))
    model = lowtide.save(make_model([make_node("ReduceMax", ["x"], ["y"])], {"x": [1, 1, "h", "w"]}, ["y"]))
    with subprocess.Popen(
        [BINARY, "run", model, "--input", path, "--output-dir", tmp_path / "out", "--budget", "64M"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and int(Path(f"/proc/{process.pid}/io").read_text().split()[1]) < 100_000:
            time.sleep(0.002)  # until it has read more bytes than anything but the pixels has
        process.send_signal(signal.SIGINT)
        message = process.communicate()[1]
    assert (process.returncode, message) == (-signal.SIGINT, "lowtide: the run was cancelled\n")
    assert not list((tmp_path / "out").iterdir())
