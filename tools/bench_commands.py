"""Time each command and public function on a small and a large input: python -m tools.bench_commands CASIA-B-pkl"""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
import tempfile
import timeit
from pathlib import Path

import typer

from opengait_gouda import select_triplets, stopping_criterion
from opengait_gouda.data.index import listing

from .bench_mining import problem
from .experiments import CLIPS
from .timing import seconds


def command(*arguments: object, repeats: int = 1) -> float:
    line = [sys.executable, "-m", "opengait_gouda", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True), repeats=repeats)


def main(root: Path, small: int = 12, large: int = 60) -> None:
    """The sizes are numbers of subjects."""
    hook = Path(sysconfig.get_path("purelib"), "opengait_gouda.pth").read_text()
    print(f"start-up hook: {1000 * min(timeit.repeat(lambda: exec(hook), number=1, repeat=20)):.2f} ms")
    print(f"gouda --help: {command('--help', repeats=5):.2f} s")
    root, clips = root.absolute(), [word for key, value in CLIPS.items() for word in ("--set", f"{key}={value}")]
    for people in (small, large):
        os.chdir(tempfile.mkdtemp())
        Path("CASIA-B").mkdir()
        for subject in listing(root)[0][-people:]:
            Path("CASIA-B", subject).symlink_to(root / subject)
        embeddings, views = problem(110 * people, 256, 16)
        times = {
            "views": command("views", "CASIA-B", "--from", "silhouettes"),
            "init": command("init", "--data", "CASIA-B", "--out", "a.yaml"),
            **{name: command(name, "a.yaml", *clips) for name in ("check", "run", "evaluate")},
            "report": command("report", "runs/a"),
            **{
                work.__name__: seconds(work, embeddings, views, repeats=1)
                for work in (select_triplets, stopping_criterion)
            },
        }
        print(f"{people} subjects:", ", ".join(f"{name} {took:.1f} s" for name, took in times.items()), flush=True)


if __name__ == "__main__":
    typer.run(main)
