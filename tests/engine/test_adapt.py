import json
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from opengait_gouda import GoudaError, adapt
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.config import GoudaBlock, Settings, parse
from opengait_gouda.data.clips import Clips
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.fast import FastRecipe
from opengait_gouda.engine.recipe import PaperRecipe
from opengait_gouda.engine.selection import LIKENESS_KEPT, Check, choose, explain
from opengait_gouda.engine.target import whole
from opengait_gouda.views.estimate import Estimate, Stretch

from ..fixtures import QUICK, QUICK_FAST, Tiny, in_memory, last_weights, same_weights, walks, write_tree

RECIPES = pytest.mark.parametrize("settings", [QUICK, QUICK_FAST], ids=["paper", "fast"])
pytestmark = pytest.mark.usefixtures("no_report")


def test_a_bare_block_is_the_paper():
    s = parse(GoudaBlock, {"source_checkpoint": "a.pt"})
    assert (s.recipe, s.margin, s.similar_view, s.cross_view, s.curriculum) == (
        "paper",
        0.2,
        10,
        20,
        (10, 25, 50, 100),
    )
    assert (s.repeats, s.batch_triplets, s.lr, s.weight_decay, s.neighbours, s.holdout) == (
        10,
        32,
        1e-5,
        5e-4,
        5,
        10,
    )


def test_bad_keys_and_values_are_all_named():
    with pytest.raises(GoudaError) as caught:
        parse(GoudaBlock, {"repeat": 3, "lr": "fast", "margin": -1, "recipe": "quick", "seed": True})
    for expected in (
        'Did you mean "repeats"',
        "gouda.lr",
        "gouda.margin",
        "'paper' or 'fast'",
        "gouda.seed",
        "source_checkpoint is required",
    ):
        assert expected in str(caught.value)
    assert parse(Settings, {"lr": "1e-4"}).lr == 1e-4
    for values, message in (
        ({"recipe": "fast", "margin": 1}, "no effect"),
        ({"curriculum": [0.1, 1]}, "percent"),
        ({"similar_view": 30}, "exceed"),
    ):
        with pytest.raises(GoudaError, match=message):
            parse(Settings, values)


def test_the_curriculum_mines_afresh_and_shows_each_triplet_as_often_as_asked():
    draws, stages = Counter(), []

    class Watched(PaperRecipe):
        def mine(self, stage):
            stages.append((super().mine(stage), self.encoder.weights()))
            return stages[-1][0]

        def draw(self, stage, mined, step, rng):
            draw = super().draw(stage, mined, step, rng)
            index, start = draw.index.reshape(-1, 4), draw.start.reshape(-1, 4)
            assert len(index) == 4 and (index[:, 0] == index[:, 1]).all() and (start[:, 0] != start[:, 1]).all()
            draws.update((stage, a, p, n) for a, _, p, n in index.tolist())
            return draw

    summary = adapt(Tiny(), **in_memory(), recipe_class=Watched, workers=0, **{**QUICK, "repeats": 2, "margin": 2})
    assert [stage["mined"] for stage in summary["stages"]] == [12, 30, 60, 120]
    assert summary["iterations"] == 6 + 15 + 30 + 60
    assert not same_weights(stages[0][1], stages[1][1])
    mined = [
        (at, *row)
        for at, (m, _) in enumerate(stages)
        for row in zip(*(m[k].tolist() for k in ("anchor", "positive", "negative")))
    ]
    assert draws == dict.fromkeys(mined, 2)


@RECIPES
def test_shuffling_identities_among_training_sequences_changes_nothing(tmp_path, settings):
    names = [name for name in walks() if name < "009"]
    rng, moved = np.random.default_rng(0), {name: walks()[name] for name in names}
    for view in {name[-3:] for name in names}:
        group = [name for name in names if name.endswith(view) and name < "007"]
        moved.update(zip(group, [walks()[name] for name in rng.permutation(group)]))
    for label, sequences in (("true", {name: walks()[name] for name in names}), ("shuffled", moved)):
        adapt(
            Tiny(),
            write_tree(tmp_path / label, sequences),
            "folders",
            output=tmp_path / f"{label}-run",
            **settings,
        )
    assert same_weights(last_weights(tmp_path / "true-run"), last_weights(tmp_path / "shuffled-run"))
    assert not same_weights(last_weights(tmp_path / "true-run"), Tiny().state_dict())


@RECIPES
def test_one_seed_gives_one_result_with_any_number_of_workers(tmp_path, settings):
    for name, workers, seed in (("a", 0, 0), ("b", 3, 0), ("c", 0, 1)):
        adapt(Tiny(), **in_memory(), output=tmp_path / name, workers=workers, seed=seed, **settings)
    a, b, c = (last_weights(tmp_path / name) for name in "abc")
    assert same_weights(a, b) and not same_weights(a, c)


def test_the_model_comes_back_selected_and_otherwise_as_it_was(tmp_path):
    model, before = Tiny().eval(), torch.get_rng_state()
    summary = adapt(model, **in_memory(), output=tmp_path, **QUICK)
    assert summary["sc"]["adapted"] == min(check["sc"] for check in summary["checks"] if check["eligible"])
    assert same_weights(model.state_dict(), torch.load(tmp_path / "best.pt")["model"])
    assert not any(layer.training for layer in model.modules()) and torch.equal(before, torch.get_rng_state())
    assert torch.equal(last_weights(tmp_path)["layers.1.running_mean"], torch.zeros(4))


@pytest.mark.parametrize("recipe", ["paper", "fast"])
@pytest.mark.parametrize(
    ("lost", "finding"),
    [
        ({"identity": 0.9}, "other half"),
        ({"recall": 0.68}, "bags and coats"),
        ({"variety": 5}, "variety fell"),
        ({"likeness": 0.8}, "so small a target"),
    ],
)
def test_selection_passes_over_a_damaged_model(recipe, lost, finding):
    source = Check(0, sc=4, bias=20, identity=0.95, recall=0.7, variety=10, likeness=1)
    good = replace(source, iteration=10, sc=2, recall=0.8, variety=7)
    damaged = replace(good, **{"iteration": 20, "sc": 0.5, "recall": 0.9, **lost})
    assert choose([source, good, damaged], recipe) is good and choose([source, damaged], recipe) is source
    assert "failed the identity check" in explain([source, damaged], recipe)
    assert finding in explain([source, good, damaged], recipe)


def test_likeness_falls_with_the_rate_and_is_asked_of_small_targets_only(monkeypatch):
    def likeness(lr):
        return [check["likeness"] for check in adapt(Tiny(), **in_memory(), **{**QUICK_FAST, "lr": lr})["checks"]]

    (source, *_, gentle), (*_, rough) = likeness(1e-5), likeness(1)
    assert source == pytest.approx(1) and rough < LIKENESS_KEPT < gentle
    monkeypatch.setattr("opengait_gouda.engine.panel.MEMORISABLE", 10)
    assert set(likeness(1)) == {None}


def test_the_paper_chooses_by_sc_and_the_fast_recipe_by_recall():
    source = Check(0, sc=3, bias=20, identity=0.95, recall=0.7, variety=10)
    later = [(1, 2, 0.75), (2, 4, 0.8), (3, 1, 0.71)]  # The last has the lowest SC, but has gained next to nothing.
    checks = [source, *(replace(source, iteration=at, sc=sc, recall=recall) for at, sc, recall in later)]
    assert [choose(checks, recipe).iteration for recipe in ("paper", "fast")] == [1, 2]
    assert "recalls clearly more" in explain(checks[::3], "paper")


@pytest.mark.parametrize(("before", "too_little", "enough"), [(0.2, 0.21, 0.23), (0.9, 0.905, 0.915)])
def test_the_gain_asked_of_a_weak_source_is_in_proportion(before, too_little, enough):
    source = Check(0, sc=3, bias=20, identity=0.95, recall=before, variety=10)
    chosen = [choose([source, replace(source, iteration=1, recall=after)], "fast") for after in (too_little, enough)]
    assert [check.iteration for check in chosen] == [0, 1]


def test_the_fast_recipe_ends_a_fifth_of_the_way_back_to_the_source(tmp_path):
    for name, recipe in (("ours", FastRecipe), ("plain", type("Plain", (FastRecipe,), {"retreat": 0}))):
        adapt(Tiny(), **in_memory(), output=tmp_path / name, recipe_class=recipe, **QUICK_FAST)
    ours, plain = (last_weights(tmp_path / name)["head.weight"] - Tiny().head.weight for name in ("ours", "plain"))
    assert plain.abs().max() > 1e-5
    torch.testing.assert_close(ours, 0.8 * plain, atol=1e-7, rtol=0)


@RECIPES
def test_shuffled_views_keep_the_source(settings):
    target, model = in_memory(), Tiny()
    target["views"] = np.random.default_rng(0).permutation(target["views"])
    summary = adapt(model, **target, **settings)
    assert summary["selected_iteration"] == 0 and "the views are wrong" in summary["reason"]
    assert same_weights(model.state_dict(), Tiny().state_dict())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"views": [90] * 160}, "one view only"),
        ({"subjects": [0] * 160}, "too few subjects"),
        ({"subjects": [0] * 157 + [1] * 3}, "too few subjects to hold out"),
        ({"views": [math.nan] * 160}, "No sequence has a reliable"),
        ({"views": np.arange(160) * 2.0, "similar_view": 0.5}, "no valid triplet"),
        ({"views": [0, 90]}, "160 sequences and 2 views"),
    ],
)
def test_targets_that_cannot_work_are_refused_before_training(change, message):
    with pytest.raises(GoudaError, match=message):
        adapt(Tiny(), **{**in_memory(), **QUICK, **change})


def test_a_non_finite_embedding_stops_the_run_and_leaves_the_last_checkpoint(tmp_path):
    class Failing(Tiny):
        steps = 0

        def forward(self, clips):
            self.steps += self.training
            return super().forward(clips) * (math.nan if self.steps == 5 else 1)

    model = Failing()
    with pytest.raises(GoudaError, match=r"non-finite embeddings for 00\d/"):
        adapt(model, write_tree(tmp_path / "data"), "folders", output=tmp_path / "run", **QUICK)
    assert all(value.isfinite().all() for value in last_weights(tmp_path / "run").values())
    assert not json.loads((tmp_path / "run/summary.json").read_text())["finished"]
    assert same_weights(model.state_dict(), Tiny().state_dict())


@RECIPES
def test_odd_lengths_unreliable_views_and_turns(settings):
    target = in_memory()
    target["sequences"][0], target["sequences"][-1] = target["sequences"][0][:1], target["sequences"][-1][:1]
    target["sequences"][1] = np.resize(target["sequences"][1], (5000, 64, 44))
    target["views"][2:5] = (
        Estimate(),
        Estimate(10, 0.2),
        Estimate(0, 1, (Stretch(0, 0.5, 0), Stretch(0.5, 1, 90))),
    )
    counts = adapt(Tiny(), **target, **settings)["target"]
    assert (counts["left_out"], counts["turning"], counts["train"]) == (2, 1, 119)


def test_estimated_views_are_kept_in_the_run_folder(tmp_path):
    lines = []
    adapt(
        Tiny(),
        write_tree(tmp_path / "data"),
        output=tmp_path / "run",
        log=lines.append,
        min_confidence=0,
        **QUICK,
    )
    (table,) = (tmp_path / "run").glob("views-silhouettes-*.csv")
    assert len(table.read_text().splitlines()) == 1 + len(walks()) and "from silhouettes" in lines[0]


def test_a_flat_embedding_from_a_model_that_cannot_take_channels_last():
    class Flat(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 3, 8, stride=8)

        def forward(self, clips):
            return self.conv(clips.mean(1, keepdim=True)).view(len(clips), -1)

    assert adapt(Flat(), **in_memory(), **QUICK)["iterations"] > 0


def test_batched_embeddings_equal_one_at_a_time():
    sequences, model = in_memory(2)["sequences"], Tiny().eval()
    together = Encoder(model, ProcessGroup()).embed(
        whole(Sequences(sequences), np.array([len(s) for s in sequences])), Clips(99)
    )
    torch.testing.assert_close(together, torch.cat([model(torch.tensor(s)[None] / 255) for s in sequences]).detach())


def test_3d_convolutions_learn_in_float32_on_a_cpu():
    conv, seen = nn.Conv3d(1, 2, 3), []
    conv.register_forward_hook(lambda module, inputs, output: seen.append(output.dtype))
    encoder = Encoder(conv, ProcessGroup(), lambda clips: conv(clips[:, None]).flatten(2))
    encoder.bfloat16 = True
    encoder(torch.rand(1, 3, 8, 8))
    with encoder.evaluating():
        encoder(torch.rand(1, 3, 8, 8))
    assert seen == [torch.float32, torch.bfloat16]


@pytest.mark.parametrize("options", [{"padding": 1}, {"stride": (3, 1, 2), "groups": 2}, {"padding": "same"}])
def test_3d_convolutions_embed_as_torch_computes_them(options):
    conv, clips = nn.Conv3d(2, 4, 3, **options), torch.rand(1, 2, 7, 8, 8)
    encoder = Encoder(conv, ProcessGroup())
    encoder.lay_out(channels_last=True)
    with encoder.evaluating():
        torch.testing.assert_close(encoder(clips), conv(clips))


def test_a_run_folder_of_format_1_resumes(tmp_path):
    adapt(Tiny(), **in_memory(), output=tmp_path, **QUICK)
    undisturbed, (*_, earlier, last) = last_weights(tmp_path), sorted(tmp_path.glob("checkpoints/*"))
    last.unlink()
    state = {name: value for name, value in torch.load(earlier).items() if name != "matches"}
    checks = [{"iteration": c["iteration"], "sc": c["sc"], "sc_error": 0.1, "identity": 1} for c in state["checks"]]
    torch.save({**state, "format": 1, "checks": checks}, earlier)
    for name, changes in (("run.json", {}), ("summary.json", {"finished": False, "checks": checks})):
        stored = json.loads((tmp_path / name).read_text())
        (tmp_path / name).write_text(json.dumps({**stored, **changes, "format": 1}))
    summary = adapt(Tiny(), **in_memory(), output=tmp_path, **QUICK)
    assert summary["finished"] and summary["checks"][0]["recall"] > 0
    assert same_weights(last_weights(tmp_path), undisturbed)
