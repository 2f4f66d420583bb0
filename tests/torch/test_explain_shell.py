import json
import subprocess
import sys

import pytest

from lowtide.torch.__main__ import main

LINEAR = ["explain", "torch.nn:Linear", "--arg", "in_features=100", "--arg", "out_features=50"]


def test_as_a_command(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Embedding):\n"
        "    def __init__(self): super().__init__(10, 8); print('made')\n"
        "    def forward(self, pieces, ids): return pieces[0] + super().forward(ids)\n"
    )
    words = ["explain", "mine:Net", "--shape", "[4x8]", "--shape", "ids=4:int64", "--json", "--html", "page.html"]
    done = subprocess.run(
        [sys.executable, "-m", "lowtide.torch", *words], cwd=tmp_path, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["peak_bytes"] == 4 * 80 + 8 * 4 + 3 * 4 * 32
    assert "memory for Net" in (tmp_path / "page.html").read_text()


def test_module_named_by_its_file(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "net_in_a_file.py").write_text("import torch\nnet = torch.nn.Tanh()\n")
    assert main(["explain", f"{tmp_path}/net_in_a_file.py:net", "--shape", "4x8"]) == 0
    assert "memory for Tanh" in capsys.readouterr().out


def test_training_table(capsys):
    assert main([*LINEAR, "--shape", "8x100", "--optimizer", "AdamW", "--device", "cuda", "--budget", "1M"]) == 0
    printed = capsys.readouterr().out
    assert "training with AdamW, on cuda" in printed and "largest batch in 1.00 MiB" in printed


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["explain", "no_such_package:net", "--shape", "1"], 2, "cannot import no_such_package:net"),
        (["explain", "math:pi", "--shape", "1"], 2, "not a torch.nn.Module"),
        ([*LINEAR, "--shape", "8x100", "--budget", "lots"], 2, "lots"),
        ([*LINEAR, "--shape", "8x100", "--html", "model.py"], 2, "must end in .html"),
        ([*LINEAR, "--shape", "8x99"], 3, "torch.nn:Linear"),
    ],
)
def test_errors(words, status, message, capsys):
    assert main(words) == status
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out


@pytest.mark.parametrize("shape", ["8x", "8x3:nothing", "[8x3", "9999999999x9999999999"])
def test_bad_shapes(shape, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*LINEAR, "--shape", shape])
    assert shape in capsys.readouterr().err
