"""Runs the parts of the check as processes, each with a limit on its time, and keeps their rows as they come."""

from __future__ import annotations

import json
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.cases import ROOT
from bench.measure import Figures
from bench.pages import replace_text, save_results

from .report import report

# When the time that is left is divided, the job whose turn it is counts this many times.
_PRECEDENCE = 2.5


@dataclass(frozen=True)
class Job:
    label: Figures  # what each of its rows begins with
    command: Sequence[object]  # It may print rows, as lines of JSON.
    length: float = 1  # its expected time, relative to the others'


def _rows_in(output: str) -> list[Figures]:
    rows = []
    for line in output.splitlines():
        with suppress(ValueError):  # a line may be another program's, or cut short
            rows += [json.loads(line)] if line.startswith("{") else []
    return rows


class Results:
    """Rewrites the folder's files after every job, so that they survive whatever ends the check."""

    def __init__(self, folder: Path) -> None:
        self.rows: list[Figures] = []
        self._folder, self._lock = folder, threading.Lock()
        replace_text(folder / "log.txt", "")

    def add(self, rows: Sequence[Figures], log: str = "") -> None:
        with self._lock:
            self.rows += rows
            save_results(self._folder / "results.json", {"rows": self.rows})
            replace_text(self._folder / "report.md", report(self.rows))
            with (self._folder / "log.txt").open("a") as file:
                file.write(log)
            print(*map(json.dumps, rows), sep="\n", flush=True)

    def run(self, job: Job, deadline: float) -> list[Figures]:
        """Returns the rows that the job has printed. It ends, with all that it has started, at the deadline."""
        start, words = time.monotonic(), list(map(str, job.command))
        limited = ["timeout", "--signal=KILL", f"{max(deadline - start, 0.01):f}", *words]
        done = subprocess.run(limited, capture_output=True, text=True, errors="replace", cwd=ROOT, check=False)
        printed, took = _rows_in(done.stdout), time.monotonic() - start
        rows = list(printed) or [{}] * (done.returncode == 0)
        if done.returncode:
            said = (done.stderr.strip() or done.stdout.strip()).splitlines() or [f"exit status {done.returncode}"]
            rows.append({"failure": "out of time" if start + took >= deadline else said[-1]})
        log = f"$ {' '.join(words)}  # {took:.0f} s\n{done.stdout[-20000:]}{done.stderr[-20000:]}\n"
        self.add([job.label | row for row in rows], log)
        return printed

    def run_together(self, jobs: Sequence[Job], deadline: float, at_once: int) -> None:
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda job: self.run(job, deadline), jobs))

    def run_in_turn(self, jobs: Sequence[Job], deadline: float) -> None:
        for done, job in enumerate(jobs):
            now, own = time.monotonic(), _PRECEDENCE * job.length
            self.run(job, now + (deadline - now) * own / (own + sum(later.length for later in jobs[done + 1 :])))
