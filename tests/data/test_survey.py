import io
import pickle
import zlib
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from PIL import Image

from opengait_gouda import GoudaError
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data import readers
from opengait_gouda.data.contact_sheet import contact_sheet
from opengait_gouda.data.masks import align
from opengait_gouda.data.quality import flaw
from opengait_gouda.data.sequences import Sequences, open_sequences
from opengait_gouda.data.survey import kind_of, read_left_out, survey, write_left_out
from opengait_gouda.data.walkers.scenes import camera_ring, in_the_wild
from tools.benchmarks import damage

from .. import processes
from ..fixtures import dump, walks, write_tree
from .footage import aligned, save_images, white


def long_walk(person, view=90):
    return aligned(person, view, frames=52, step=1.0)


@pytest.mark.parametrize(
    ("inflict", "kind"),
    [
        (damage.blank, "blank"),
        (damage.photographs, "photographs"),
        (damage.frozen, "frozen"),
        (damage.no_legs, "cut"),
        (damage.no_head, "cut"),
        (damage.doubled, "doubled"),
        (damage.doubled_and_aligned, "doubled"),
        (damage.switched, "switched"),
    ],
)
def test_each_kind_of_damage_is_named(inflict, kind):
    rng = np.random.default_rng(1)
    good = [long_walk(0), long_walk(1, 30), long_walk(2, 180)]
    bad = [inflict(good[at], good[at - 1], rng) for at in range(3)]
    found = survey(Sequences(good + bad), ProcessGroup())
    assert {index: kind_of(cause) for index, cause in found.left_out.items()} == dict.fromkeys((3, 4, 5), kind)
    assert found.kept == [0, 1, 2] and f"3 {kind}" in found.notes[0]


def test_generated_walkers_are_clean_at_any_size_and_frame_rate():
    clean = [*walks().values(), *(walk.frames for walk in (*camera_ring(1, 0), *in_the_wild(3, 0, turning=1)))]
    clean += [align(long_walk(0), 128), np.repeat(long_walk(0), 3, axis=0), np.delete(long_walk(0), range(20, 27), 0)]
    assert [cause for frames in clean if (cause := flaw(frames))] == []


def test_a_passer_by_is_removed_and_the_track_is_kept():
    masks = white()
    masks[:3, 60:156, :66] = np.kron(aligned(1)[:3], np.ones((3, 3), np.uint8))[:, ::2, ::2]
    sequences = Sequences([masks])
    assert not survey(sequences, ProcessGroup()).left_out and np.array_equal(sequences[0], Sequences([white()])[0])


def test_broken_files_are_left_out_listed_and_shown(tmp_path):
    good = dict(list(walks().items())[:6])
    root = write_tree(tmp_path / "masks", good)
    frames = aligned()
    dump(root / "=a/empty/x.pkl", frames).write_bytes(b"")
    dump(root / "=a/cut/x.pkl", frames).write_bytes(pickle.dumps(frames)[:999])
    dump(root / "=a/pose/x.pkl", np.ones((9, 17, 3)))
    dump(root / "=a/frameless/x.pkl", frames[:0])
    dump(root / "=a/$image_$/1.png", "not an image")
    dump(root / "=a/array/x.npy", "not an array")
    sequences = open_sequences(root)
    found = survey(sequences, ProcessGroup(), workers=2, judge=False)
    assert [sequences.names[index] for index in found.kept] == sorted(good)
    assert found.checksums[found.kept].tolist() == [zlib.crc32(good[name].tobytes()) for name in sorted(good)]

    write_left_out(tmp_path / "left-out.csv", sequences.names, found.left_out)
    table = read_left_out(tmp_path / "left-out.csv")
    assert len(table) == 6 and all(name in cause for name, cause in table.items())
    sheet = np.asarray(Image.open(io.BytesIO(contact_sheet(sequences, [0, 6, 7], found.left_out))).convert("L"))
    assert len(sheet) == 3 * 68 and np.abs(sheet[2:66, :44].astype(int) - sequences[0][0]).max() <= 1


def test_copies_are_left_out_and_a_set_that_is_mostly_bad_stops():
    found = survey(Sequences([aligned(0), aligned(1), aligned(0)], ["a", "b", "c"]), ProcessGroup())
    assert found.left_out == {2: "copy: it has the same frames as a."}
    with pytest.raises(GoudaError, match=r"3 of 4 sequences cannot be used \(3 copy\)"):
        survey(Sequences([aligned()] * 4), ProcessGroup())
    assert not survey(Sequences([aligned()] * 4), ProcessGroup(), judge=False).left_out


def test_sequences_without_silhouettes_are_counted_and_not_judged():
    @dataclass
    class Poses:
        checksum: int
        silhouettes = None

        def __len__(self):
            return 30

    class PoseSequences(Sequences):
        def __getitem__(self, index):
            return self.items[index]

    found = survey(PoseSequences([Poses(4), Poses(5)]), ProcessGroup())
    assert (found.lengths.tolist(), found.checksums.tolist(), found.left_out) == ([30, 30], [4, 5], {})


def read_on_two_ranks(root):
    torch.distributed.init_process_group("gloo")
    group = ProcessGroup(torch.distributed.get_rank(), 2)
    sequences = open_sequences(root, cache=False)
    assert list(survey(sequences, group).left_out) == [3]
    readers._image = None  # Neither rank decodes again, not even the other's share.
    assert all(np.array_equal(sequences[person], Sequences([white(person)])[0]) for person in range(3))
    torch.distributed.destroy_process_group()


def test_ranks_share_what_they_decoded_and_found(tmp_path):
    for person, masks in enumerate([white(0), white(1), white(2), white() * 0]):
        save_images(tmp_path / f"masks/{person}", masks)
    ended = processes.run(tmp_path, read_on_two_ranks, tmp_path / "masks", ranks=2)
    assert ended.codes == [0, 0], ended.output
