import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import GoudaError, estimate_views
from opengait_gouda.method.angles import view_gap
from opengait_gouda.views.keypoints import from_keypoints
from opengait_gouda.views.pose3d import from_pose3d

from ..fixtures import RunsCode, dump
from .skeletons import coco_2d, coco_3d

VIEWS = st.floats(0, 360)
OPENPOSE = [0, 0, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3]


@given(VIEWS, st.floats(0, 35), st.floats(0.1, 10), st.integers(0, 100))
def test_keypoints_survive_what_real_detections_suffer(view, pitch, scale, seed):
    rng, joints = np.random.default_rng(seed), coco_2d(view, pitch=pitch)
    joints[..., :2] = (joints[..., :2] + rng.normal(0, 40, (52, 1, 2))) * scale  # Crops of any size.
    swapped = rng.random(52) < 0.15
    joints[swapped, 1:] = joints[swapped][:, [j + (1 if j % 2 else -1) for j in range(1, 17)]]
    joints[rng.random((52, 17)) < 0.05] = 999, 999, 0.05
    found = from_keypoints(joints)
    assert view_gap(found.view, view) < 12 and found.confidence > 0.7


def test_keypoints_that_say_nothing_have_no_confidence():
    assert from_keypoints(np.zeros((30, 17, 3))).confidence == 0
    assert from_keypoints(np.random.default_rng(0).random((60, 17, 3))).confidence < 0.5


def test_a_turn_gives_two_stretches():
    found = from_keypoints(coco_2d(np.repeat([30, 130], 50), frames=100))
    assert [round(stretch.view, -1) for stretch in found.stretches] == [30, 130]


def test_every_keypoint_format_gives_the_same_view(tmp_path):
    joints = coco_2d(60)
    rows = np.concatenate([np.full((52, 2), 700), joints.reshape(52, -1)], 1)
    bystander = coco_2d(200)[0] * [0.6, 0.6, 1] + [500, 0, 0]
    dump(tmp_path / "casia/000.pkl", joints).with_name("mapping.txt").write_text("0 1")
    dump(tmp_path / "oumvlp/000.pkl", joints[:, OPENPOSE])
    dump(tmp_path / "grew/a.pkl", rows)
    for name in ("grew-text", "openpose", "alphapose"):
        (tmp_path / name).mkdir()
    detections = []
    for at, frame in enumerate(joints):
        people = [frame, bystander][:: 1 if at % 2 else -1]
        (tmp_path / f"grew-text/{at}_2d_pose.txt").write_text(",".join(map(str, rows[at])))
        (tmp_path / f"grew-text/{at}_3d_pose.txt").write_text("0")
        listed = [{"pose_keypoints_2d": person[OPENPOSE].ravel().tolist()} for person in people]
        (tmp_path / f"openpose/{at}.json").write_text(json.dumps({"people": listed}))
        detections += [{"image_id": f"{at}.jpg", "keypoints": person.ravel().tolist(), "score": 1} for person in people]
    (tmp_path / "alphapose/walk.json").write_text(json.dumps(detections))
    table = tmp_path / "gaitgraph.csv"
    table.write_text(
        "header\n"
        + "\n".join(f"./001-nm-01-054/{at}.jpg," + ",".join(map(str, row[2:])) for at, row in enumerate(rows))
    )
    found = {**estimate_views(tmp_path, "keypoints"), **estimate_views(table, "keypoints")}
    assert found.keys() == {
        "casia",
        "oumvlp",
        "grew",
        "grew-text",
        "openpose",
        "alphapose/walk",
        "001/nm-01/054",
    }
    assert set(found.values()) == {from_keypoints(joints)}


def test_unreadable_poses_are_named_together(tmp_path):
    dump(tmp_path / "masks/a.pkl", np.zeros((5, 64, 44)))
    dump(tmp_path / "trap/a.pkl", RunsCode(tmp_path / "ran"))
    with pytest.raises(GoudaError, match=r"(?s)2 faults.*masks.*would run code"):
        estimate_views(tmp_path, "keypoints")


@given(VIEWS, st.floats(0, 35), st.sampled_from([(1, 1, 1), (1, -1, 1), (1, 1, -1)]))
def test_3d_joints_in_any_layout_and_handedness(view, pitch, axes):
    coco = coco_3d(np.full(26, view), pitch) * axes
    grew = coco[:, OPENPOSE[:14]]
    h36m = np.concatenate(
        [
            coco[:, 11:13].mean(1, keepdims=True),
            coco[:, [12, 14, 16, 11, 13, 15, 0, 0, 0, 0, 5, 7, 9, 6, 8, 10]],
        ],
        1,
    )
    for stored in (coco, grew, h36m, np.concatenate([np.ones((26, 2)), grew.reshape(26, -1)], 1)):
        assert view_gap(from_pose3d(stored).view, view) < 0.5


@given(VIEWS)
def test_smpl_root_orientation(view):
    # Upright in a camera's frame is half a turn about x. With a yaw, the half turn's axis swings by half of it.
    half, stored = np.radians(view) / 2, np.zeros((10, 85))
    stored[:, 3:6] = np.pi * np.array([np.cos(half), 0, -np.sin(half)])
    assert view_gap(from_pose3d(stored).view, view) < 0.5


def test_2d_keypoints_are_not_taken_for_3d():
    with pytest.raises(ValueError, match="confidence, not depth"):
        from_pose3d(coco_2d(0))


def test_poses_are_picked_from_beside_the_masks(tmp_path):
    for name, stored in (("sil", np.zeros((52, 64, 44), np.uint8)), ("pose", coco_2d(60)), ("smpl", np.ones((52, 85)))):
        dump(tmp_path / f"a/b/{name}.pkl", stored)
    assert estimate_views(tmp_path, "keypoints") == {"a/b": from_keypoints(coco_2d(60))}
    assert estimate_views(tmp_path, "pose3d") == {"a/b": from_pose3d(np.ones((52, 85)))}


def test_rows_without_numbers_are_skipped_and_counted(tmp_path, caplog):
    rows = [f"./001-nm-01-054/{at}.jpg," + ",".join(map(str, row.ravel())) for at, row in enumerate(coco_2d(60))]
    (tmp_path / "poses.csv").write_text("\n".join(["header", "./001-nm-01-054/99.jpg", *rows, "total,,"]))
    assert estimate_views(tmp_path / "poses.csv", "keypoints") == {"001/nm-01/054": from_keypoints(coco_2d(60))}
    assert "2 (lines 2, 55)" in caplog.text


def test_one_unreadable_file_has_no_view_and_is_named(tmp_path, caplog):
    dump(tmp_path / "good/a.pkl", coco_2d(60))
    dump(tmp_path / "bad/a.pkl", None).write_bytes(b"")
    found = estimate_views(tmp_path, "keypoints")
    assert found["good"].usable(0.5) and not found["bad"].usable(0) and "bad" in caplog.text
