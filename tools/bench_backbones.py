"""Both recipes on CASIA-B through OpenGait's main.py: python -m tools.bench_backbones CASIA-B-pkl bundled paper

The other sources are the narrowed stock backbones that tools.sources pretrains.
"""

from pathlib import Path
from typing import Annotated

import typer
import yaml

from opengait_gouda.data.partition import Partition

from .command import gouda
from .experiments import CLIPS, SPLITS
from .sources import NARROW, checkpoint


def main(
    root: Path,
    source: str,
    recipe: str,
    split: str = "test",
    setting: Annotated[list[str], typer.Option("--set")] = [],  # noqa: B006
    frames: Annotated[int, typer.Option(help="Score only this many frames of each sequence.")] = -1,
    out: Path = Path("runs/backbones"),
) -> None:
    name = "-".join([source, recipe, split, *setting])
    train, test = ([f"{number:03d}" for number in range(first, last + 1)] for first, last in SPLITS[split])
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{split}.json").write_text(Partition(train, test).dumps())
    config = {
        "data_cfg": {
            "dataset_name": "CASIA-B",
            "dataset_root": str(root.absolute()),
            "dataset_partition": f"{split}.json",
        },
        "model_cfg": NARROW[source],
        "evaluator_cfg": {"sampler": {"frames_all_limit": frames}},
        "gouda": {
            "source_checkpoint": str(checkpoint(source)),
            "recipe": recipe,
            "output": str(out.absolute() / name),
            **CLIPS,
        },
    }
    (out / f"{name}.yaml").write_text(yaml.safe_dump(config))
    summary, scores = (gouda(command, out / f"{name}.yaml", setting) for command in ("run", "evaluate"))
    cells = [
        f"{both['direct']['rank1']:.1f} → {both['adapted']['rank1']:.1f}" for both in scores["conditions"].values()
    ]
    print(
        f"| {name} | {' | '.join(cells)} | {summary['seconds']:.0f} | "
        "{selected_iteration} of {iterations} |".format(**summary)
    )


if __name__ == "__main__":
    typer.run(main)
