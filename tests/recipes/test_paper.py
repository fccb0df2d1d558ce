from collections import Counter

import pytest

from opengait_gouda import adapt
from opengait_gouda.engine.weights import copy_weights
from opengait_gouda.models.bundled import pretrained
from opengait_gouda.models.set_network import SetNetwork
from opengait_gouda.recipes.paper import PaperRecipe

from ..fixtures import QUICK, Tiny, in_memory, same_weights
from .conftest import rank1


def test_it_raises_rank_1_and_takes_the_lowest_sc(target):
    model = pretrained(SetNetwork)
    before = rank1(model)
    summary = adapt(model, **target, recipe="paper", lr=5e-4, repeats=2, clip_frames=4, checks_per_stage=1)
    assert rank1(model) > before + 3
    assert summary["sc"]["adapted"] == min(check["sc"] for check in summary["checks"]) < summary["sc"]["direct"]


@pytest.mark.parametrize("clip_frames", [4, 12], ids=["longer than a clip", "no longer than a clip"])
def test_the_curriculum_mines_afresh_and_shows_each_triplet_as_often_as_asked(clip_frames):
    draws, stages = Counter(), []

    class Watched(PaperRecipe):
        def mine(self, stage):
            stages.append((super().mine(stage), copy_weights(self.model)))
            return stages[-1][0]

        def plan(self, stage, mined, step, rng):
            plan = super().plan(stage, mined, step, rng)
            index, start = plan.index.reshape(-1, 4), plan.start.reshape(-1, 4)
            assert len(index) == 4 and (index[:, 0] == index[:, 1]).all() and (start[:, 0] != start[:, 1]).all()
            draws.update((stage, a, p, n) for a, _, p, n in index.tolist())
            return plan

    settings = {**QUICK, "repeats": 2, "margin": 2, "clip_frames": clip_frames}
    summary = adapt(Tiny(), **in_memory(), recipe_class=Watched, workers=0, **settings)
    assert [stage["mined"] for stage in summary["stages"]] == [12, 30, 60, 120]
    assert summary["iterations"] == 6 + 15 + 30 + 60 and summary["recipe"].endswith("Watched")
    assert not same_weights(stages[0][1], stages[1][1])
    roles = ("anchor", "positive", "negative")
    mined = [(at, *row) for at, (m, _) in enumerate(stages) for row in zip(*(m[role].tolist() for role in roles))]
    assert draws == dict.fromkeys(mined, 2)


def test_the_verdict_begins_with_what_the_chosen_model_lost():
    summary = adapt(pretrained(SetNetwork), **in_memory(), **{**QUICK, "lr": 3e-3, "repeats": 0.5})
    assert summary["selected_iteration"] and summary["reason"].startswith("Retrieval of the people found")
