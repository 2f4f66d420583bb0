"""TIFF files are read a part at a time and written, with their values unchanged and inside the budget."""

import io

import numpy as np
import pytest
from image_files import encoded, identity, noise, tiff
from onnx.helper import make_node
from PIL import Image, ImageOps, ImageSequence
from runner import MIB, make_model

AS_TIFF = ("--output-format", "tiff")
PIXELS = noise(37, 51)
ANY_BANDS = [1, "c", "h", "w"]
PHOTOMETRIC, ORIENTATION, DESCRIPTION, COMPRESSION, TILE_WIDTH = 262, 274, 270, 259, 322


def values(*shape, dtype):
    return np.random.default_rng(0).integers(0, 30_000 if np.dtype(dtype).itemsize > 1 else 127, shape).astype(dtype)


def read(lowtide, path, shape=(1, 3, "h", "w"), *options):
    return np.moveaxis(lowtide.run(identity(shape), path, "--scale", 1, *options).outputs["y"][0], 0, -1)


def volume_model(channels):
    weights = {"w": np.eye(channels, dtype=np.float32)[..., None, None, None]}
    return make_model([make_node("Conv", ["x", "w"], ["y"])], {"x": [1, channels, "d", "h", "w"]}, ["y"], weights)


@pytest.mark.parametrize("storage", [{"rows": 5}, {"tile": 16, "deflate": True, "big": True}])
@pytest.mark.parametrize(
    ("dtype", "channels", "planar", "order"),
    [
        ("u1", 3, False, "<"),
        ("u2", 3, True, ">"),
        ("i2", 1, False, ">"),
        ("f4", 13, True, "<"),
        ("f2", 2, False, "<"),
        ("f8", 1, False, ">"),
        ("u4", 4, False, "<"),
    ],
)
def test_types_and_arrangements(lowtide, given, storage, dtype, channels, planar, order):
    samples = values(37, 51, channels, dtype=dtype)
    assert np.array_equal(
        read(lowtide, given(tiff([samples], planar=planar, order=order, **storage)), ANY_BANDS), samples
    )


@pytest.mark.parametrize(("dtype", "scale"), [("u1", 255), ("u2", 65535), ("i2", 1), ("f4", 1)])
def test_only_intensities_are_scaled_and_grey_becomes_colour(lowtide, given, dtype, scale):
    samples = values(9, 7, 1, dtype=dtype)
    y = lowtide.run(identity(), given(tiff([samples]))).outputs["y"]
    np.testing.assert_allclose(y[0], np.repeat(samples.transpose(2, 0, 1), 3, 0) / scale, rtol=1e-6)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("RGB", name) for name in ("tiff_lzw", "packbits", "jpeg", "zstd", "lzma")),
        *((mode, "tiff_adobe_deflate") for mode in ("P", "LA", "RGBA", "CMYK", "1")),
        ("YCbCr", "jpeg"),
        ("1", "group4"),
    ],
)
def test_as_pillow_reads(lowtide, given, mode, compression):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, "TIFF", compression=compression)
    expected = np.asarray(Image.open(file).convert("RGB"))
    np.testing.assert_allclose(read(lowtide, given(file.getvalue())), expected, atol=2 * (compression == "jpeg"))


def test_white_may_be_zero(lowtide, given):
    grey = PIXELS[..., :1]
    assert np.array_equal(read(lowtide, given(tiff([grey], tags={PHOTOMETRIC: [0]})), ANY_BANDS), 255 - grey)


@pytest.mark.parametrize("orientation", [2, 3, 6, 7])
def test_orientations(lowtide, given, orientation):
    image = Image.fromarray(PIXELS)
    image.getexif()[ORIENTATION] = orientation
    data = tiff([PIXELS], tile=16, tags={ORIENTATION: [orientation]})
    assert np.array_equal(read(lowtide, given(data)), ImageOps.exif_transpose(image))


def test_a_stack_is_a_volume_or_a_batch_and_a_pyramid_is_its_base(lowtide, given):
    stack = values(5, 20, 24, 1, dtype="u2")
    path = given(tiff([*stack[:2], stack[0, ::2, ::2], *stack[2:]], tile=16, deflate=True))
    assert np.array_equal(lowtide.run(volume_model(1), path, "--scale", 1).outputs["y"][0, 0], stack[..., 0])
    assert np.array_equal(
        lowtide.run(identity(["n", 1, "h", "w"]), path, "--scale", 1).outputs["y"][:, 0], stack[..., 0]
    )
    lowtide.run(identity([1, 1, "h", "w"]), path).assert_refused(3, str(path), "5x20x24x1")
    assert np.array_equal(read(lowtide, given(tiff([PIXELS, PIXELS[:9, :9], PIXELS[::2, ::2]], tile=16))), PIXELS)


LARGE = np.tile(noise(50, 4200, 1, 16), (14, 1, 1)) + np.arange(700, dtype=np.uint16)[:, None, None]


@pytest.mark.parametrize(
    "storage", [{"tile": 512, "deflate": True}, {"order": ">"}, {"rows": 300, "deflate": True}], ids=str
)
def test_a_large_file_is_read_and_written_in_parts(lowtide, given, storage):
    """The second reader lags 200 rows behind the first, and the output is large enough to be tiled."""
    bounds = {"zero": [0], "lag": [200], "back": [-200], "end": [2**30], "rows": [2]}
    nodes = [
        make_node("Slice", ["x", "lag", "end", "rows"], ["below"]),
        make_node("Slice", ["x", "zero", "back", "rows"], ["above"]),
        make_node("Add", ["above", "below"], ["y"]),
    ]
    model = make_model(nodes, {"x": [1, 1, "h", "w"]}, ["y"], bounds)
    options = "--scale", 1, "--channel-axis", 1, "--budget", "min"
    result = lowtide.run(model, given(tiff([LARGE], **storage)), *options, *AS_TIFF)
    result.assert_promise_kept(24 * MIB)
    written = Image.open(result.report["outputs"][0]["path"])
    assert (
        np.array_equal(written, LARGE[200:, :, 0].astype(np.float32) + LARGE[:-200, :, 0])
        and written.tag_v2[TILE_WIDTH] == 256
    )


@pytest.mark.parametrize(("dtype", "channels"), [("f4", 1), ("f4", 3), ("f2", 7), ("i2", 2), ("u2", 4), ("u1", 3)])
def test_what_is_written_reads_back(lowtide, dtype, channels):
    x = values(1, channels, 21, 35, dtype=dtype)
    path = lowtide.run(identity(x), x, "--channel-axis", 1, *AS_TIFF).report["outputs"][0]["path"]
    assert path.endswith("y.tif") and np.array_equal(read(lowtide, path, ANY_BANDS), np.moveaxis(x[0], 0, -1))


def test_a_volume_is_written_as_pages_and_a_scale_makes_bytes(lowtide):
    x = np.random.default_rng(0).random((1, 3, 4, 9, 11), np.float32)
    expected = {"--argmax": x[0].argmax(0), "--output-scale=255": np.moveaxis(np.round(255 * x[0]), 0, -1)}
    for option, pages in expected.items():
        path = lowtide.run(volume_model(3), x, option, *AS_TIFF).report["outputs"][0]["path"]
        assert np.array_equal([np.asarray(page) for page in ImageSequence.Iterator(Image.open(path))], pages)
    lowtide.run(identity([9]), np.zeros(9), *AS_TIFF).assert_refused(3, "y.tif", "a height and a width")


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_windows_go_from_a_folder_to_masks(lowtide, given, tmp_path, kind):
    model = make_model(
        [make_node("Conv", ["x", "w"], ["y"])],
        {"x": [1, 3, 16, 16]},
        ["y"],
        {"w": np.eye(3, dtype="f4")[..., None, None]},
    )
    pixels = PIXELS // 4 * 4 + np.uint8([0, 1, 2])  # so that no two channels tie
    (tmp_path / "in").mkdir()
    given(tiff([pixels], tile=16), "in/slide.tif")
    np.savez_compressed(tmp_path / "in/scan.npz", pixels.transpose(2, 0, 1))
    result = lowtide.run(model, tmp_path / "in", "--window", "16x16", "--argmax", "--output-format", kind)
    result.assert_promise_kept()
    masks = [Image.open(file["outputs"][0]["path"]) for file in result.report["files"]]
    assert [mask.mode for mask in masks] == ["P", "P"] and all(np.array_equal(mask, pixels.argmax(2)) for mask in masks)
    lowtide.run(model, tmp_path / "in", "--window", "16x16", "--crop", 20).assert_refused(2, "--window", "--crop")


def test_windows_hold_no_whole_tiff(lowtide):
    options = "--shape", "1x3x20000x20000", "--window", "64x64", "--budget", "64M"
    assert lowtide.plan(identity(), {}, *options, *AS_TIFF).report["spill_bytes"] == 0


DEFLATED = tiff([PIXELS], tile=16, deflate=True)
WRONG = {
    "cut short": encoded(PIXELS, "TIFF")[:-1],
    "cannot decode": DEFLATED[:200] + bytes(50) + DEFLATED[250:],
    "JPEG 2000": tiff([PIXELS], tags={COMPRESSION: [33005]}),
    "LERC": tiff([PIXELS], tags={COMPRESSION: [34887]}),
    "12 bits": tiff([PIXELS], tags={258: [12] * 3}),
    "photometric 8": tiff([PIXELS], tags={PHOTOMETRIC: [8]}),
    "fewer strips or tiles": tiff([PIXELS], tile=16, tags={257: [60_000]}),
    "only a preview": tiff([PIXELS], tags={254: [1]}),
    "larger than the first": tiff([PIXELS[:9], PIXELS]),
    "stored in different ways": tiff([PIXELS, PIXELS.astype(np.uint16)]),
    "hyperstack": tiff([PIXELS[..., :1]] * 4, tags={DESCRIPTION: b"ImageJ=1.5\nimages=4\nchannels=2\nslices=2\n\0"}),
    "fewer pages": tiff([PIXELS], tags={DESCRIPTION: b"ImageJ=1.5\nimages=4\nslices=4\n\0"}),
}


@pytest.mark.parametrize("cause", WRONG)
def test_what_cannot_be_read_is_named(lowtide, given, tmp_path, monkeypatch, cause):
    monkeypatch.chdir(tmp_path)  # its name holds the cause, and must stay out of the message
    lowtide.run(identity(), given(WRONG[cause]).name).assert_refused(3, "photo é: ", cause)
