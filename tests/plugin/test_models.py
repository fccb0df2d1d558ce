"""OpenGait's own models and configs. The benchmark suite "models" goes through all of them."""

import os
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from opengait_gouda import GoudaError
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.engine.last_layer import find_last_layer
from opengait_gouda.plugin.config_file import merged
from opengait_gouda.plugin.run_config import RunConfig
from opengait_gouda.plugin.samples import Sample
from opengait_gouda.plugin.standalone import as_module, open_model
from tools.benchmarks import models
from tools.benchmarks.host import save_random_source
from tools.benchmarks.stock_configs import narrowed, write_data

from .. import processes
from ..fixtures import dump, walks
from ..views.skeletons import coco_2d

ONE_OF_EACH_KIND = [
    "gaitssb/finetune_casiab.yaml",  # Silhouettes, and an optimizer of its own.
    "parsinggait/parsinggait_gait3d_parsing.yaml",
    "skeletongait/skeletongait_CCPG.yaml",
    "gaittr/gaittr_SUSTech1K.yaml",
    "smplgait/smplgait.yaml",
    "lidargaitv2/lidargaitv2_freegait.yaml",
]
BACKBONES = [
    "gaitset/gaitset.yaml",
    "gaitpart/gaitpart.yaml",
    "gaitgl/gaitgl.yaml",
    "gaitbase/gaitbase_ccpg.yaml",
    "deepgaitv2/DeepGaitV2_casiab.yaml",
    "gln/gln_phase2.yaml",
]


def trial(opengait, name):
    os.environ.update(OPENGAIT_ROOT=str(opengait), CUDA_VISIBLE_DEVICES="")
    sys.dont_write_bytecode = True
    processes.without_report()
    found = models.trial(name, {**models.BRIEF, "recipe": "fast", "curriculum": [100], "repeats": 1})
    assert found["learnt"] and found["last_layer"] and found["difference"] < 1e-4, found


@pytest.mark.parametrize("name", ONE_OF_EACH_KIND)
def test_each_kind_of_input_adapts_and_embeds_as_opengait_does(bench, name):
    ended = processes.run(bench.folder, trial, bench.opengait, name)
    assert ended.codes == [0], ended.output


@pytest.fixture
def opened(bench, monkeypatch):
    """A stock config's job and model, on data of its kind or in a given folder."""
    monkeypatch.chdir(bench.folder)
    monkeypatch.setenv("OPENGAIT_ROOT", str(bench.opengait))

    def open_config(name, block=(), **sections):
        cfgs = narrowed(bench.opengait, name)
        cfgs = merged(merged(cfgs, sections), {"data_cfg": write_data(bench.folder, cfgs)})
        job = RunConfig({**cfgs, "gouda": {**save_random_source(cfgs), **dict(block)}}, bench.path)
        return job, open_model(job, ProcessGroup())

    return open_config


@pytest.mark.parametrize("name", BACKBONES)
def test_the_last_linear_layer_of_each_backbone_is_found(opened, name):
    job, encoder = opened(name)
    assert find_last_layer(encoder, job.sequences(train=False)[0]) is not None


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sconet/sconet_scoliosis1k.yaml", "class logits"),
        ("gaitedge/phase1_seg.yaml", "masks, not embeddings"),
        ("biggergait/biggergait__DINOv2_CCPG.yaml", "third-party weights"),
    ],
)
def test_a_model_that_cannot_adapt_is_refused_with_the_reason(bench, name, reason):
    torch.save({"model": {"weight": torch.ones(1)}}, bench.folder / "source.pt")
    job = RunConfig({**narrowed(bench.opengait, name), "gouda": {"source_checkpoint": "source.pt"}}, bench.path)
    with pytest.raises(GoudaError, match=reason):
        open_model(job, ProcessGroup(), bench.opengait)


def test_frames_keep_the_size_that_opengait_would_feed(opened, bench):
    job, _ = opened("gln/gln_phase1.yaml")  # Its transform says img_w: 128.
    assert job.sequences(train=True)[0].shape[1:] == (128, 88)
    small = next(iter(walks().values()))
    assert job.read([small])[0].shape[1:] == (64, 44)
    assert job.read([np.pad(small, [(0, 0), (30, 9), (50, 9)])])[0].shape[1:] == (128, 88)


def test_a_given_height_wins(opened):
    job, _ = opened("gln/gln_phase1.yaml", {"frame_height": 64})
    assert job.sequences(train=True)[0].shape[1:] == (64, 44)


def test_a_parsing_model_gets_the_labels_of_mask_images(opened, bench):
    job, encoder = opened("gaitset/gaitset_gait3d_parsing.yaml")
    (folder := bench.folder / "maps/walk").mkdir(parents=True)
    for at, labels in enumerate(job.sequences(train=True)[0].arrays[0]):
        Image.fromarray(np.pad(labels.repeat(2, 0).repeat(2, 1), 20)).save(folder / f"{at}.png")
    (fed,) = encoder.collate([job.read(folder.parent)[0]])
    assert fed.shape == (1, 4, 64, 44) and fed.unique().tolist() == list(range(12))


def test_a_pose_model_takes_views_from_its_own_keypoints(opened, bench):
    job, _ = opened("gaittr/gaittr_SUSTech1K.yaml", data_cfg={"dataset_name": "mine"})
    dump(bench.folder / "data/001/nm-01/000/03.pkl", coco_2d(90))
    sequences = job.sequences(train=True)
    assert job.views.name == "keypoints"
    assert job.views.views(sequences.select([0]), ProcessGroup())[0].view == pytest.approx(90, abs=20)


def test_a_model_of_skeleton_maps_takes_views_from_the_silhouettes_beside_them(opened, bench):
    job, _ = opened("skeletongait/skeletongait_CCPG.yaml", data_cfg={"dataset_name": "mine"})
    sequences = job.sequences(train=True).select([0])
    with pytest.raises(GoudaError, match="holds none to estimate views from"):
        job.views.views(sequences, ProcessGroup())
    dump(bench.folder / "data/001/nm-01/000/01.pkl", walks()["001/nm-01/108"])
    assert job.views.views(sequences, ProcessGroup())[0].view == pytest.approx(108, abs=30)


def test_inputs_of_unequal_length_are_named(opened, bench):
    job, _ = opened("smplgait/smplgait.yaml")
    dump(bench.folder / "data/001/nm-01/000/01.pkl", np.zeros((5, 85)))
    with pytest.raises(GoudaError, match=r"001/nm-01/000 has inputs of \[4, 5\] frames"):
        job.sequences(train=True)[0]


def test_as_a_plain_module_it_takes_clips_and_keeps_its_names(opened):
    job, encoder = opened("gaitgl/gaitgl.yaml")
    clips = torch.rand(2, 4, 64, 44)
    with encoder.evaluating():
        expected = encoder((clips,))
    model = as_module(encoder)
    assert model.state_dict().keys() == job.source_weights.keys()
    torch.testing.assert_close(model(clips), expected)


@given(st.lists(st.integers(0, 7), min_size=1, max_size=9))
def test_a_clip_keeps_its_inputs_in_step_and_paint_stays_on_the_silhouettes(frames):
    masks, poses = np.arange(8, dtype=np.uint8).repeat(16 * 16).reshape(8, 16, 16), np.arange(8.0).repeat(51)
    clip = Sample((poses.reshape(8, 17, 3), masks))[np.array(frames)]
    assert clip.arrays[0][:, 0, 0].tolist() == clip.silhouettes[:, 0, 0].tolist() == frames
    painted = clip.with_silhouettes(clip.silhouettes + 1)
    assert painted.arrays[0] is clip.arrays[0] and painted.checksum != clip.checksum
