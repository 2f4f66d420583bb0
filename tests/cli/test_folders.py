"""A directory for an input runs each of its pictures and arrays."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from image_files import encoded, identity, noise, png, tiff
from onnx.helper import make_node
from runner import MIB, make_model

PIXELS = noise(21, 35)


@pytest.fixture
def folder(tmp_path):
    def fill(files):
        (tmp_path / "in").mkdir()
        for name, content in files.items():
            with open(tmp_path / "in" / name, "wb") as file:
                file.write(content) if isinstance(content, bytes) else np.save(file, content)
        return tmp_path / "in"

    return fill


def outputs(result):
    """The first output's path for each file that has one."""
    files = json.loads(result.stdout)["files"]
    return {Path(file["input"]).name: Path(file["outputs"][0]["path"]) for file in files if file["outputs"]}


@pytest.mark.parametrize("options", [(), ("--resize", 16, "--crop", "12x19"), ("--resize", "9x50", "--budget", "min")])
def test_each_file_gives_what_it_gives_alone(lowtide, folder, options):
    files = {
        "a.JPG": encoded(PIXELS, "JPEG"),
        "b.png": png(noise(40, 18, 3, 16), bits=16),
        "c.tif": tiff([noise(30, 33, 1).astype(np.float32)]),
        "d.webp": encoded(PIXELS, "WEBP"),
        "e.npy": PIXELS.transpose(2, 0, 1),
        "f": png(PIXELS[:9]),
    }
    path = folder(files)
    result = lowtide.run(identity(), path, "--mean", "1,2,3", *options)
    result.assert_promise_kept()
    assert outputs(result) == {name: result.output_dir / name[0] / "y.npy" for name in files}
    for name, output in outputs(result).items():
        alone = lowtide.run(identity(), path / name, "--mean", "1,2,3", *options).outputs["y"]
        np.testing.assert_allclose(np.load(output), alone, rtol=1e-5, atol=1e-5, strict=True)


def test_bad_files_are_reported_and_the_rest_go_on(lowtide, folder):
    progressive = encoded(PIXELS, "JPEG", progressive=True)
    size = progressive.index(b"\xff\xc2") + 5
    bad = {
        "cut.jpg": encoded(noise(200, 35), "JPEG")[:-40],
        "huge.jpg": progressive[:size] + b"\xff\0\xff\0" + progressive[size + 4 :],
        "empty.png": b"",
        "old.bmp": encoded(PIXELS, "BMP"),
        "flat.npy": np.zeros(5),
    }
    other = {"notes.txt": b"notes", "README": b"text", "._a.png": b"\0\5\x16\7", ".DS_Store": b""}
    path = folder({"a.png": png(PIXELS), "z.png": png(PIXELS), **bad, **other})
    (path / "gone.png").symlink_to("nowhere")
    os.mkfifo(path / "pipe.png")
    (path / "out").mkdir()
    command = ["run", lowtide.save(identity()), "--input", path, "--output-dir", path / "out", "--crop", 8]
    result = lowtide.call(*command, "--budget", "32M", "--json")
    report = json.loads(result.stdout)
    assert result.status == next(file["status"] for file in report["files"] if file["status"])
    assert result.peak <= report["planned_bytes"] <= 32 * MIB
    assert sorted(os.listdir(path / "out")) == ["a", "z"] and report["failed"] == 7
    assert all(f"lowtide: {path / name}: " in result.stderr for name in [*bad, "gone.png", "pipe.png"])
    assert sorted(Path(name).name for name in report["skipped"]) == ["README", "notes.txt", "out"]
    again = lowtide.call(*command, "--budget", "32M")
    assert "2 of 9 files" in again.stdout and "7 of 9 files failed" in again.stderr


def test_no_two_files_share_an_output(lowtide, folder):
    names = ["a.png", "a.tif", "A.png", "a.png.png", "a.png-2.png", "b.png", "b..png", "c.d.png", 'é"\n.png']
    result = lowtide.run(identity(), folder({name: png(PIXELS[: 1 + i]) for i, name in enumerate(names)}))
    written = outputs(result)
    assert len({path.parent.name.lower().rstrip(".") for path in written.values()}) == len(names)
    assert [np.load(written[name]).shape[2] for name in names] == list(range(1, len(names) + 1))
    assert [written[name].parent.name for name in ("a.tif", "c.d.png")] == ["a.tif", "c.d"]


def test_names_that_only_the_file_system_takes_for_one(lowtide, folder, tmp_path):
    (tmp_path / "out/É").mkdir(parents=True)
    (tmp_path / "out/é").symlink_to("É")
    path = folder({"É.png": png(PIXELS), "é.png": png(255 - PIXELS)})
    result = lowtide.call(
        "run", lowtide.save(identity()), "--input", path, "--output-dir", tmp_path / "out", "--scale=1"
    )
    result.assert_refused(3, "é.png: its outputs would replace those of 'É.png'")
    assert np.array_equal(np.load(tmp_path / "out/É/y.npy")[0], PIXELS.transpose(2, 0, 1))


def test_no_output_replaces_another_input(lowtide, folder, tmp_path):
    other = PIXELS[None].transpose(0, 3, 1, 2).astype(np.float32)
    path = folder({"in.png": png(255 - PIXELS), "y.npy": other})
    result = lowtide.call("run", lowtide.save(identity()), "--input", path, "--output-dir", tmp_path)
    result.assert_refused(3, "in.png: its outputs would go among the inputs")
    assert np.array_equal(np.load(path / "y.npy"), other)
    assert np.array_equal(np.load(tmp_path / "y/y.npy"), other)


@pytest.mark.parametrize("options", [("--resize", 12, "--crop", 8), ()])
def test_the_weights_are_read_once_whatever_shapes_the_model_gets(lowtide, folder, tmp_path, options):
    weights = {"wide": np.ones((512, 3, 1, 1), np.float32), "w": np.ones((512, 512, 1, 1), np.float32)}
    nodes = [
        make_node("Conv", ["x", "wide"], ["c"]),
        make_node("Relu", ["c"], ["r"]),
        make_node("Conv", ["r", "w"], ["y"]),
    ]
    model = lowtide.save(make_model(nodes, {"x": [1, 3, "h", "w"]}, ["y"], weights))
    path = folder({f"{i}.png": png(noise(10 + i % 3, 14 + 3 * (i % 3))) for i in range(12)})

    def bytes_read():  # by this process, and by the children that it has waited for
        return int(Path("/proc/self/io").read_text().split()[1])

    before = bytes_read()
    assert len(lowtide.run(model, path, "--budget", "64M", *options).report["files"]) == 12
    assert (bytes_read() - before) // weights["w"].nbytes == 1


def test_memory_does_not_grow_with_the_files(lowtide, folder):
    kinds = [encoded(noise(300, 400), "JPEG", progressive=True), tiff([noise(200, 300)]), encoded(PIXELS, "WEBP")]
    path = folder({f"{i:0200}.jpg": kinds[i % 3] for i in range(90)})
    lowtide.run(identity(), path, "--resize", "8x8", "--budget", "16M").assert_promise_kept(16 * MIB)
    assert lowtide.plan(identity(), path).report["min_bytes"] < 16 * MIB


def test_a_budget_that_has_no_room_for_sharing_still_serves(lowtide, folder):
    path, options = folder({"a.png": png(noise(480, 640)), "b.png": png(PIXELS)}), ("--resize", 256, "--crop", 224)
    budget = lowtide.plan(identity(), path / "a.png", *options).report["min_bytes"] + MIB // 2
    for size in budget, 16 * MIB:
        lowtide.run(identity(), path, *options, "--budget", size).assert_promise_kept(size)


def test_other_inputs_are_the_same_for_every_file(lowtide, folder, given):
    model = make_model([make_node("Add", ["x", "b"], ["y"])], {"x": [1, 3, "h", "w"], "b": [1, 3, "h", "w"]}, ["y"])
    path = folder({"0.png": png(0 * PIXELS), "1.png": png(PIXELS)})
    result = lowtide.run(model, {"x": path, "b": given(png(PIXELS))}, "--scale", 1, "--crop", "21x33")
    for name, output in outputs(result).items():
        assert np.array_equal(np.load(output)[0], (1 + int(name[0])) * PIXELS[:, 1:34].transpose(2, 0, 1).astype(int))
    lowtide.run(model, {"x": path, "b": path}).assert_refused(2, "only one input")
    lowtide.run(model, {"x": path, "b": path / "none.npy"}).assert_refused(1, "none.npy")


def test_wrong_options_are_refused_once(lowtide, folder):
    path = folder({"0.png": png(PIXELS), "1.png": png(PIXELS)})
    for option, value in ("--repeat", 2), ("--resize", "2x3x4"), ("--crop", "z=4"), ("--mean", "much"):
        result = lowtide.run(identity(), path, option, value)
        result.assert_refused(2, option)
        assert result.stderr.count("\n") == 1
