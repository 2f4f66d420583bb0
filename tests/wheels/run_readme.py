"""Runs the README's examples in a new folder, with the lowtide that this Python has installed.

It needs only the standard library, so that it can run in a clean environment on any system.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

README = Path(__file__).resolve().parents[2] / "README.md"
PROGRAMS = {"python": sys.executable, "lowtide": os.path.join(sysconfig.get_path("scripts"), "lowtide")}


def commands():
    for language, text in re.findall(r"(?s)```(python|sh)\n(.*?)```", README.read_text(encoding="utf-8")):
        if language == "python":
            yield [sys.executable, *([] if "import torch" in text else ["-W", "error"]), "-c", text]
        else:
            lines = (shlex.split(line, comments=True) for line in text.splitlines())
            yield from ([PROGRAMS[words[0]], *words[1:]] for words in lines if words[0] not in ("make", "pip"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", choices=["none", "only"], help="choose by whether an example imports PyTorch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="réseau 模型 ") as folder:
        for command in commands():
            if options.torch != ("none" if "import torch" in command[-1] else "only"):
                subprocess.run(command, cwd=folder, check=True)


if __name__ == "__main__":
    main()
