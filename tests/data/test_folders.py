import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opengait_gouda import GoudaError
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.datasets import known_as
from opengait_gouda.data.layout import describe, roles
from opengait_gouda.data.partition import Partition, default_partition, read_partition
from opengait_gouda.data.sequences import open_sequences
from opengait_gouda.data.survey import survey
from opengait_gouda.views.estimate import Estimate
from opengait_gouda.views.sources import ViewSource
from opengait_gouda.views.table import write_table

from ..fixtures import dump, write_tree
from .footage import aligned, photographs, save_images, white


def product(*levels):
    names = [""]
    for level in levels:
        names = [f"{name}/{folder}" for name in names for folder in level.split(",")]
    return [name[1:] for name in names]


def tree(root, names):
    return write_tree(root, dict.fromkeys(names, aligned()))


@pytest.mark.parametrize(
    ("levels", "layout", "subject", "camera"),
    [
        (("001,002", "nm-01,bg-01", "000,090"), "person/other/camera", "001", "000"),
        (("001,002", "00,01", "000,015"), "person/other/camera", "001", "000"),
        (("ana,bo", "cam1,cam2", "walk1,walk2"), "person/camera/track", "ana", "cam1"),
        (("ana,bo", "101,202", "walk1,walk2"), "person/camera/track", "ana", "101"),
        (("ana,bo", "101,202", "1,2"), "person/camera/track", "ana", "101"),
        (("ana,bo", "monday,friday", "hall,door"), "person/other/camera", "ana", "hall"),
        (("ana,bo", "monday cam2,friday cam2,friday cam3"), "person/camera", "ana", "cam2"),
        (("0001,0002", "camid0_videoid2,camid3_videoid2", "seq0"), "person/camera/track", "0001", "camid0"),
        (("001,002", "fn00,fq01"), "person/track", "001", None),
        (("cam1,cam2", "0001,0002"), "camera/track", "cam1/0001", "cam1"),
        (("cam1,cam2", "ana,bo", "walk1"), "camera/person/track", "ana", "cam1"),
        (("hall,door", "001,002", "undefined"), "other/track", "hall/001", None),
        (("video1,video2", "7,8"), "other/track", "video1/7", None),
        (("track1,track2",), "track", "track1", None),
    ],
)
def test_the_usual_shapes_need_no_setting(levels, layout, subject, camera):
    names = product(*levels)
    found = roles(names)
    assert (str(found.layout), found.subjects[0], found.cameras and found.cameras[0]) == (layout, subject, camera)
    assert all(found.labelled) == any(found.labelled) == ("person" in layout)
    assert roles(names, layout) == found


def test_one_setting_corrects_what_is_described():
    names = product("hall,door", "7,8")
    assert 'In hall/7, "hall" is the person' in describe(names, roles(names))
    corrected = roles(names, " Camera / Track/")
    assert corrected.subjects == names and corrected.cameras[0] == "hall" and not any(corrected.labelled)
    assert '"hall" is the camera, "7" is the track' in describe(names, corrected)
    for wrong, message in (("camra/track", 'mean "camera"'), ("id/person", "twice"), ("_/_/person", "deeper")):
        with pytest.raises(GoudaError, match=message):
            roles(names, wrong)


@given(st.lists(st.lists(st.sampled_from(["a", "cam1", "7", "undefined", "track2"]), min_size=1, max_size=4)))
def test_any_folders_have_a_layout_that_can_be_written_down(paths):
    names = ["/".join(path) for path in paths]
    found = roles(names)
    assert len(found.subjects) == len(names) and roles(names, str(found.layout)) == found


@pytest.mark.parametrize("track", ["track{}", "{:04d}", "unlabelled/{}", "{}/undefined"])
def test_tracks_adapt_and_the_people_beside_them_are_scored(tmp_path, track):
    tracks = [track.format(number) for number in range(6)]
    tree(tmp_path, tracks + product("ana,bo", "cam1,cam2", "walk1"))
    partition = default_partition(open_sequences(tmp_path))
    assert partition.test == ["ana", "bo"]
    assert open_sequences(tmp_path, partition.train).names == tracks
    assert open_sequences(tmp_path, partition.test).cameras == ["cam1", "cam2"] * 2


def test_subjects_are_found_at_any_level(tmp_path):
    tree(tmp_path, product("hall,door", "p1,p2"))
    assert open_sequences(tmp_path, ["p2"], "camera/person").names == ["door/p2", "hall/p2"]
    assert open_sequences(tmp_path, ["hall/p1"], "camera/track").names == ["hall/p1"]


def test_flat_pickles_are_read_beside_a_run_folder_and_a_person(tmp_path):
    for name in ("7.pkl", "10.pkl", "ana/walk1.pkl", "ana/walk2.pkl"):
        dump(tmp_path / name, aligned())
    (save_images(tmp_path / "runs/mine", white()[:1], "sheet.png") / "run.json").write_text("{}")
    save_images(tmp_path, white()[:1], "contact-sheet.png")
    assert open_sequences(tmp_path).names == ["ana/walk1", "ana/walk2", "7", "10"]


def test_pictures_of_a_walk_are_not_its_frames(tmp_path):
    hall = save_images(tmp_path / "ana/hall", white())
    save_images(hall, [white().mean(0).astype(np.uint8)], "hall_gei.png")
    save_images(hall, photographs(), "{}.jpg")
    save_images(hall / "cover", white()[:1])
    save_images(hall / "thumbnails", white()[:, ::2, ::2])
    save_images(tmp_path / "ana", white()[:1], "portrait.png")
    for root, name in ((tmp_path, "ana/hall"), (hall, "hall")):
        (entry,) = open_sequences(root).items
        assert entry.name == name and entry.files == tuple(f"{at}.png" for at in range(12))


def test_a_root_one_level_too_high_names_the_lone_folder(tmp_path):
    tree(tmp_path / "masks", product("ana,bo", "cam1,cam2"))
    assert str(tmp_path / "masks") in open_sequences(tmp_path).describe()
    assert not open_sequences(tmp_path / "masks").advice


def test_subjects_that_are_not_on_disk_are_named(tmp_path):
    tree(tmp_path, ["a/b"])
    assert "not on disk: 2 (x, y)" in survey(open_sequences(tmp_path, ["x", "a", "y"]), ProcessGroup()).notes[0]
    with pytest.raises(GoudaError, match="another data set's"):
        open_sequences(tmp_path, [f"{number:03d}" for number in range(1, 75)])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_folder_names_accept_their_own_partition_and_table(tmp_path):
    root = tree(tmp_path / "masks", ["ana /hall ", os.fsdecode(b"Zo\xeb/hall"), "bo/hall"])
    everyone = open_sequences(root)
    (tmp_path / "p.json").write_text(Partition(["ana ", everyone.subjects[0]], ["bo"]).dumps())
    assert open_sequences(root, read_partition(tmp_path / "p.json").train).subjects == ["ana", "Zoë"]
    write_table(tmp_path / "views.csv", dict.fromkeys(everyone.names, Estimate(90, 1)))
    source = ViewSource(str(tmp_path / "views.csv"), root)
    assert source.views(open_sequences(root, ["bo"]), ProcessGroup()) == [Estimate(90, 1)]
    assert source.views(everyone, ProcessGroup()) == [Estimate(90, 1)] * 3


def test_released_folder_names_are_known():
    assert [known_as(name) for name in ("SUSTech1K-Released-pkl", "Gait3D-sils-64-44-pkl")] == ["SUSTech1K", "Gait3D"]
