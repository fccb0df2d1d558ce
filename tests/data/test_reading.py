import os
import pickle
import tracemalloc
from importlib import import_module

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from opengait_gouda import GoudaError
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.clips import Clips
from opengait_gouda.data.index import scan
from opengait_gouda.data.masks import align
from opengait_gouda.data.partition import read_partition, split
from opengait_gouda.data.pickles import read_checkpoint, read_pickle
from opengait_gouda.data.sequences import Sequences, open_sequences
from opengait_gouda.data.survey import survey
from opengait_gouda.plugin.checkout import import_opengait

from ..fixtures import RunsCode, dump, walks, write_tree


@pytest.fixture
def frames():
    return (walks()["001/nm-01/108"] > 127) * np.uint8(255)


def raw_masks(frames, scale=3):
    return [
        np.pad(np.kron(frame, np.ones((scale, scale), np.uint8)), [(9, 20), (5 * at, 70)])
        for at, frame in enumerate(frames)
    ]


def test_litter_and_links_change_nothing(tmp_path):
    some = {name: frames for name, frames in walks().items() if name < "003"}
    clean, messy = write_tree(tmp_path / "clean", some), write_tree(tmp_path / "messy", some)
    for folder in [path for path in (messy, *messy.rglob("*")) if path.is_dir()]:
        for litter in (".DS_Store", "._000.pkl", "Thumbs.db", "mapping.txt"):
            (folder / litter).write_bytes(b"\0")
        (folder / "empty").mkdir()
    (messy / "002").rename(tmp_path / "elsewhere")
    (messy / "002").symlink_to(tmp_path / "elsewhere")
    first, second = Sequences(scan(clean)), Sequences(scan(messy))
    assert first.names == second.names == sorted(some)
    assert np.array_equal(survey(first, ProcessGroup()).checksums, survey(second, ProcessGroup()).checksums)


@pytest.mark.parametrize(
    "store",
    [
        lambda x: x // 255,
        lambda x: x > 0,
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(int),
        list,
        lambda x: x[:, None],
        np.asfortranarray,
        lambda x: np.pad(x, [(0, 0), (0, 0), (10, 10)]),
    ],
)
def test_every_stored_form_reads_the_same(tmp_path, frames, store):
    dump(tmp_path / "Zoë Å/nm 1/090/a.pkl", store(frames))
    assert np.array_equal(Sequences(scan(tmp_path))[0], frames)


@pytest.mark.parametrize("protocol", range(6))
def test_every_pickle_protocol(tmp_path, frames, protocol):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(frames, protocol))
    assert np.array_equal(read_pickle(tmp_path / "a.pkl"), frames)


@pytest.mark.parametrize(("mode", "brightness"), [("L", 255), ("L", 1), ("RGB", 255), ("1", 255), ("P", 255)])
def test_raw_masks_come_in_natural_order_and_aligned(tmp_path, frames, mode, brightness):
    masks = raw_masks(np.concatenate([frames, frames[::-1]]))
    (folder := tmp_path / "track").mkdir()
    for at, mask in enumerate([*masks, np.zeros((50, 50), np.uint8)]):
        Image.fromarray(mask // 255 * np.uint8(brightness)).convert(mode).save(folder / f"{at}.png")
    assert np.abs(Sequences(scan(tmp_path))[0].astype(int) - align(masks)[..., 10:54]).max() <= 1


def test_alignment_equals_opengaits(tmp_path, frames, opengait):
    import runpy

    masks = raw_masks(frames) + raw_masks(frames, 1)
    paths = [tmp_path / f"{at:03d}.png" for at in range(len(masks))]
    for path, mask in zip(paths, masks):
        Image.fromarray(mask).save(path)
    runpy.run_path(str(opengait / "datasets/pretreatment.py"))["imgs2pickle"]((("a", "b", "c"), paths), tmp_path)
    theirs = read_pickle(tmp_path / "a/b/c/c.pkl")
    for ours in (align(masks), Sequences([masks]).stored(0)):
        assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_a_flat_folder_of_pickles(tmp_path, frames):
    for name in ("track10", "track2"):
        dump(tmp_path / f"{name}.pkl", frames)
    assert [entry.name for entry in scan(tmp_path)] == ["track2", "track10"]


def test_several_pickles_honour_data_in_use(tmp_path, frames):
    for name, stored in (("0_pose", np.ones((9, 17, 3))), ("1_sil", frames), ("2_mirrored", frames[..., ::-1])):
        dump(tmp_path / f"a/b/{name}.pkl", stored)
    for good in ([False, True, False], [1], [True, True, False]):
        assert np.array_equal(open_sequences(tmp_path, data_in_use=good)[0], frames)
    for bad in (None, [True], [True, True, True], [5]):
        with pytest.raises(GoudaError, match="data_in_use"):
            open_sequences(tmp_path, data_in_use=bad)[0]


def test_a_large_pickle_of_0_and_1_is_read_in_little_memory(tmp_path, frames):
    path = dump(tmp_path / "a.pkl", np.tile(np.kron(frames[:8] // 255, np.ones((4, 4), np.uint8)), (50, 1, 1)))
    tracemalloc.start()
    read = open_sequences(path)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(read) == 400 and peak < 2.5 * path.stat().st_size


def test_tensors_load_as_they_were_saved(tmp_path):
    whole = torch.arange(24.0).reshape(2, 3, 4)
    saved = {
        "view": whole[1, :, 1::2].T,
        "half": whole.bfloat16(),
        "empty": torch.zeros(0, 3),
        "count": torch.tensor(7),
        "parameter": torch.nn.Parameter(whole),
    }
    torch.save(saved, tmp_path / "new.pt")
    torch.save(saved, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    plain = read_pickle(dump(tmp_path / "plain.pkl", saved))
    for loaded in (read_checkpoint(tmp_path / "new.pt"), read_checkpoint(tmp_path / "old.pt"), plain):
        torch.testing.assert_close(loaded, saved, rtol=0, atol=0)


def test_files_that_would_run_code_are_refused(tmp_path):
    trap = RunsCode(tmp_path / "ran")
    with pytest.raises(GoudaError, match="would run code"):
        read_pickle(dump(tmp_path / "a.pkl", trap))
    for zipped in (True, False):
        torch.save({"model": trap}, tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
        with pytest.raises(GoudaError, match="would run code"):
            read_checkpoint(tmp_path / "a.pt")
    with pytest.raises(GoudaError, match="Python objects"):
        read_pickle(dump(tmp_path / "b.pkl", np.array([{}])))
    assert not trap.path.exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_with_numpy_values_loads(tmp_path, zipped):
    torch.save(
        {"model": {"w": torch.ones(2)}, "score": np.float64(3)},
        tmp_path / "a.pt",
        _use_new_zipfile_serialization=zipped,
    )
    stored = read_checkpoint(tmp_path / "a.pt")
    assert stored["score"] == 3 and stored["model"]["w"].tolist() == [1, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_partitions_from_windows_editors(tmp_path, encoding):
    (tmp_path / "p.json").write_bytes('{"TRAIN_SET": ["Zoë", 7],\r\n"TEST_SET": ["003"]}\r\n'.encode(encoding))
    partition = read_partition(tmp_path / "p.json")
    assert (partition.train, partition.test) == (["Zoë", "7"], ["003"])


def test_bad_partitions(tmp_path):
    path = tmp_path / "p.json"
    for text, message in (
        ('{"TRAIN_SET": ["a"], "TEST_SET": ["a"]}', "more than once: a"),
        ("[]", "TRAIN_SET"),
        ("{", "JSON"),
    ):
        path.write_text(text)
        with pytest.raises(GoudaError, match=message):
            read_partition(path)
    os.truncate(path, 2**30)
    with pytest.raises(GoudaError, match="limit"):
        read_partition(path)


def test_the_default_split_is_casia_bs():
    assert len(split([str(n) for n in range(124)]).train) == 74


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 4))
def test_clips_stay_inside_and_in_order(length, frames, step):
    clips, sequence = Clips(frames, step), np.arange(length)
    starts = int(clips.starts(np.array(length)))
    assert (starts > 1) == (length > 1)
    for start in (0, starts - 1):
        clip = clips.take(sequence, start)
        assert len(clip) == frames and clip[0] == start
        assert length <= frames or set(np.diff(clip)) <= set(range(1, step + 1))
    assert len(set(clips.middle(sequence))) == min(length, frames)


@pytest.mark.parametrize("size", [32, 64, 96, 128])
def test_frames_are_cut_as_opengait_cuts_them(opengait, frames, size):
    import_opengait(opengait)
    square = align(frames, size)
    theirs = import_module("data.transform").BaseSilCuttingTransform()(square)
    assert np.array_equal(Sequences([square], height=size)[0] / 255, theirs)
