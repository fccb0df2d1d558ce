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

from opengait_gouda import adapt, estimate_views, select_triplets, stopping_criterion
from opengait_gouda.data.index import listing
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork

from .bench_mining import problem
from .experiments import CLIPS
from .timing import seconds


def command(*arguments: object, repeats: int = 1) -> float:
    line = [sys.executable, "-m", "opengait_gouda", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True), repeats=repeats)


def timings(root: Path, people: int) -> dict[str, float]:
    """In a new folder, on the last subjects, with the bundled model and the fast recipe."""
    os.chdir(tempfile.mkdtemp())
    Path("CASIA-B").mkdir()
    for subject in listing(root)[0][-people:]:
        Path("CASIA-B", subject).symlink_to(root / subject)
    clips = [word for key, value in CLIPS.items() for word in ("--set", f"{key}={value}")]
    mining = problem(110 * people, 256, 16)
    return {
        "gouda views": command("views", "CASIA-B", "--from", "silhouettes"),
        "gouda init": command("init", "--data", "CASIA-B", "--out", "a.yaml"),
        **{f"gouda {name}": command(name, "a.yaml", *clips) for name in ("check", "run", "evaluate")},
        "gouda report": command("report", "runs/a"),
        "gouda demo --data": command("demo", "--data", "CASIA-B", "--recipe", "fast"),
        "adapt": seconds(lambda: adapt(pretrained(SetNetwork), "CASIA-B", recipe="fast", **CLIPS), repeats=1),
        "estimate_views": seconds(estimate_views, "CASIA-B", "silhouettes", repeats=1),
        **{work.__name__: seconds(work, *mining, repeats=1) for work in (select_triplets, stopping_criterion)},
    }


def main(root: Path, small: int = 10, large: int = 50) -> None:
    """The sizes are numbers of subjects."""
    hook = Path(sysconfig.get_path("purelib"), "opengait_gouda.pth").read_text()
    print(f"start-up hook: {1000 * min(timeit.repeat(lambda: exec(hook), number=1, repeat=20)):.2f} ms")
    print(f"gouda --help: {command('--help', repeats=5):.2f} s")
    root = root.absolute()
    few, many = (timings(root, people) for people in (small, large))
    for name in few:
        print(f"| `{name}` | {few[name]:.1f} | {many[name]:.1f} |")


if __name__ == "__main__":
    typer.run(main)
