"""examples/highlight_motion.py, on a small video."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from runner import ROOT

RAW = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x48"]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_only_what_moves_is_bright(tmp_path):
    video = np.full((20, 48, 64, 3), 200, np.uint8)
    video[8:12:3, :, :32] = 0
    subprocess.run(["ffmpeg", *RAW, "-i", "-", "-c:v", "ffv1", tmp_path / "in.mkv"], input=video.tobytes(), check=True)
    example = [sys.executable, ROOT / "examples/highlight_motion.py", "--folder", tmp_path, "--size", "64", "48"]
    subprocess.run([*example, tmp_path / "in.mkv"], check=True)
    decoded = subprocess.check_output(["ffmpeg", "-nostdin", "-i", tmp_path / "motion.mp4", *RAW, "-"])
    marked = np.frombuffer(decoded, np.uint8).reshape(video.shape)
    assert marked[9, :, :24].mean() > 170
    assert max(marked[9, :, 44:].mean(), marked[0].mean(), marked[-1].mean()) < 100
