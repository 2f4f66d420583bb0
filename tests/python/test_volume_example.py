"""examples/segment_volume.py, on a small scan."""

import subprocess
import sys

import nibabel
import numpy as np
import onnx
from runner import ROOT
from small_models import assert_near, reference
from test_windows import averaged


def segment(folder, *options):
    command = [sys.executable, ROOT / "examples/segment_volume.py", "--folder", folder, "--budget", "160M", *options]
    subprocess.run(command, check=True)


def test_a_scan_becomes_a_mask_compressed_or_not(tmp_path):
    segment(tmp_path, "--shape", "37", "30", "21")
    scan = nibabel.load(tmp_path / "scan.nii")
    nibabel.save(scan, tmp_path / "scan.nii.gz")
    segment(tmp_path, "--scan", tmp_path / "scan.nii.gz", "--mask", tmp_path / "mask.nii")

    x = np.pad((scan.get_fdata(dtype=np.float32) - 40) / 400, [(0, 3), (0, 2), (0, 3)])
    scores = reference(onnx.load(tmp_path / "unet.onnx"), x[None, None])[0, :, :37, :30, :21]
    for name in ("mask.nii.gz", "mask.nii"):
        mask = nibabel.load(tmp_path / name)
        labels = np.asarray(mask.dataobj)
        assert labels.dtype == np.uint8
        assert len(np.unique(labels)) > 1
        assert_near(np.take_along_axis(scores, labels[None], 0)[0], scores.max(0))
        np.testing.assert_array_equal(mask.affine, scan.affine)


def test_a_scan_goes_through_windows(tmp_path):
    segment(tmp_path, "--shape", "37", "30", "11", "--window", "16", "16", "16", "--overlap", "0.25")
    model, x = onnx.load(tmp_path / "unet.onnx"), nibabel.load(tmp_path / "scan.nii").get_fdata(dtype=np.float32)
    scores = averaged(lambda part: reference(model, part), (x[None, None] - 40) / 400, (16, 16, 16), 0.25)[0]
    labels = np.asarray(nibabel.load(tmp_path / "mask.nii.gz").dataobj)
    assert_near(np.take_along_axis(scores, labels[None], 0)[0], scores.max(0))
