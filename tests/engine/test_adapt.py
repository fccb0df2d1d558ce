import json
import math

import numpy as np
import pytest
import torch
from torch import nn

from opengait_gouda import GoudaError, adapt
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.clips import Clips
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.embedding import embed_stretches
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.target import whole
from opengait_gouda.views.estimate import Estimate, Stretch

from ..fixtures import INSTANT, QUICK, QUICK_FAST, Tiny, in_memory, last_weights, same_weights, walks, write_tree

RECIPES = pytest.mark.parametrize("settings", [QUICK, QUICK_FAST], ids=["paper", "fast"])
pytestmark = pytest.mark.usefixtures("no_report")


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
    assert summary["selected_iteration"] and not same_weights(model.state_dict(), Tiny().state_dict())
    assert same_weights(model.state_dict(), torch.load(tmp_path / "best.pt")["model"])
    assert not any(layer.training for layer in model.modules()) and torch.equal(before, torch.get_rng_state())
    assert torch.equal(last_weights(tmp_path)["layers.1.running_mean"], torch.zeros(4))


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
    counts = adapt(Tiny(), **target, judge_tracks=False, **settings)["target"]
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
    assert len(table.read_text().splitlines()) == 1 + len(walks()) and any("from silhouettes" in line for line in lines)


def test_a_flat_embedding_from_a_model_that_cannot_take_channels_last():
    class Flat(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 3, 8, stride=8)

        def forward(self, clips):
            return self.conv(clips.mean(1, keepdim=True)).view(len(clips), -1)

    assert adapt(Flat(), **in_memory(), **QUICK)["iterations"] > 0


def test_bad_tracks_are_left_out_and_listed(tmp_path):
    target = in_memory()
    target["sequences"][3] = target["sequences"][3] * 0
    assert adapt(Tiny(), **target, output=tmp_path, **INSTANT)["target"]["bad_tracks"] == 1
    assert "3,blank" in (tmp_path / "left-out.csv").read_text().replace('"', "")


@pytest.mark.parametrize(("use", "held_out"), [("choose", 2), ("both", 1), ("groups", 2)])
def test_labelled_people_choose_or_are_certain(tmp_path, use, held_out):
    summary = adapt(Tiny(), **in_memory(), output=tmp_path, labelled=["001", "002"], labelled_use=use, **INSTANT)
    people = torch.load(tmp_path / "evidence.pt")["people"].numpy()
    subjects = np.array([in_memory()["subjects"][int(name)] for name in torch.load(tmp_path / "evidence.pt")["names"]])
    training = {"choose": [], "both": ["001"], "groups": ["001", "002"]}[use]
    assert summary["target"]["held_out_subjects"] == held_out and set(subjects) & {"001", "002"} == set(training)
    for subject in training:
        assert ((people == people[subjects == subject][0]) == (subjects == subject)).all()
    with pytest.raises(GoudaError, match="labelled names 099"):
        adapt(Tiny(), **in_memory(), labelled="099", **INSTANT)


def test_batched_embeddings_equal_one_at_a_time():
    sequences, model = in_memory(2)["sequences"], Tiny().eval()
    stretches = whole(Sequences(sequences), np.array([len(frames) for frames in sequences]))
    together = embed_stretches(Encoder(model, ProcessGroup()), stretches, Clips(99))
    torch.testing.assert_close(together, torch.cat([model(torch.tensor(s)[None] / 255) for s in sequences]).detach())


@pytest.mark.parametrize("options", [{"padding": 1}, {"stride": (3, 1, 2), "groups": 2}, {"padding": "same"}])
def test_3d_convolutions_embed_as_torch_computes_them(options):
    conv, clips = nn.Conv3d(2, 4, 3, **options), torch.rand(1, 2, 7, 8, 8)
    encoder = Encoder(conv, ProcessGroup())
    encoder.lay_out(channels_last=True)
    with encoder.evaluating():
        torch.testing.assert_close(encoder((clips,)), conv(clips))


def test_a_handful_of_sequences_is_refused_and_a_dozen_adapts():
    sequences, views = in_memory()["sequences"], in_memory()["views"]
    with pytest.raises(GoudaError, match="only 5 usable"):
        adapt(Tiny(), sequences[:5], views[:5])
    assert adapt(Tiny(), sequences[:12], views[:12], repeats=0.2)["finished"]
