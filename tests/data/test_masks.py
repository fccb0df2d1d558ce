import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from opengait_gouda import GoudaError
from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data import readers
from opengait_gouda.data.masks import align, to_silhouettes
from opengait_gouda.data.sequences import Sequences, open_sequences
from opengait_gouda.data.survey import survey

from ..fixtures import dump
from .footage import aligned, labels, overlap, photographs, save_images, scene, white


def clean():
    return Sequences([white()])[0]


def noise(high):
    return np.random.default_rng(0).uniform(0, high, scene().shape)


def marked(rows, columns):
    masks = white()
    masks[:, rows, columns] = 255
    return masks


def framed():
    return np.pad(white()[:, 1:-1, 1:-1], [(0, 0), (1, 1), (1, 1)], constant_values=255)


def tinted(colour, background=(0, 0, 0)):
    return np.where(scene()[..., None], np.uint8(colour), np.uint8(background))


def shadowed():
    return np.maximum(white(), np.roll(scene(), 20, axis=1) * np.uint8(127))


IMAGES = {
    "faint background": lambda: np.maximum(white(), 1),
    "grey background": lambda: np.maximum(white(), 100),
    "noisy background": lambda: np.maximum(white(), noise(40).astype(np.uint8)),
    "dim": lambda: white() // 3,
    "inverted": lambda: 255 - white(),
    "speck": lambda: marked(3, 150),
    "speck above the head": lambda: marked(36, slice(140, 142)),
    "salt": lambda: np.maximum(white(), (noise(1) > 0.998) * np.uint8(255)),
    "blob": lambda: marked(slice(2, 20), slice(4, 24)),
    "caption": lambda: marked(slice(0, 12), slice(0, 250)),
    "outline round the picture": framed,
    "shadows": shadowed,
    "alpha": lambda: np.concatenate([photographs(), white()[..., None]], axis=-1),
    "grey and alpha": lambda: np.stack([photographs()[..., 0], white()], axis=-1),
    "opaque alpha": lambda: np.stack([white()] * 3 + [white() | 255], axis=-1),
    "labels": labels,
    "spread labels": lambda: labels((20, 90, 160, 255)),
    "coloured labels": lambda: (
        np.random.default_rng(0).integers(40, 255, (20, 3), np.uint8)[labels()] * scene()[..., None]
    ),
    "blue": lambda: tinted((0, 0, 128)),
    "viridis": lambda: tinted((253, 231, 36), (68, 1, 84)),
    "cut-out": lambda: photographs() * scene()[..., None],
    "16 bits": lambda: scene() * np.uint16(65535),
    "16-bit identity": lambda: scene() * np.uint16(2001),
}
ARRAYS = {
    "probabilities": lambda: np.where(scene(), 0.99, 0.004).astype(np.float32),
    "noisy probabilities": lambda: np.abs(scene() - noise(0.2)).astype(np.float16),
    "just over one": lambda: scene() * np.float32(1.0000002),
    "logits": lambda: np.where(scene(), 6, -9) + noise(3),
    "signs": lambda: np.where(scene(), 1, -1).astype(np.int8),
    "NaN background": lambda: np.where(scene(), 1, np.nan),
    "long labels": lambda: labels().astype(np.int64),
    "channels first": lambda: np.repeat(white()[:, None], 3, axis=1),
    "tensor": lambda: torch.from_numpy(scene()).float(),
    "dict": lambda: {"masks": scene(), "boxes": np.zeros((12, 4)), "fps": 25},
}


@pytest.mark.parametrize("form", IMAGES)
def test_images_in_any_form_give_the_clean_walk(tmp_path, form):
    assert overlap(open_sequences(save_images(tmp_path, IMAGES[form]()))[0], clean()) > 0.97


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays_in_any_form_give_the_clean_walk(tmp_path, form):
    assert overlap(open_sequences(dump(tmp_path / "walk.pkl", ARRAYS[form]()))[0], clean()) > 0.97


@pytest.mark.parametrize("suffix", ["jpg", "bmp", "tif", "pgm", "webp", "PNG"])
def test_every_image_format(tmp_path, suffix):
    assert overlap(open_sequences(save_images(tmp_path, white(), f"f{{}}.{suffix}"))[0], clean()) > 0.97


def test_numpy_files_of_walks_and_of_frames(tmp_path):
    for name in ("walk", "named", "listed", "frames"):
        (tmp_path / name).mkdir()
    np.save(tmp_path / "walk/masks.npy", scene())
    np.savez_compressed(tmp_path / "named/track.npz", poses=np.ones((12, 17, 3)), masks=scene())
    np.savez(tmp_path / "listed/track.npz", *scene())
    for at, frame in enumerate(scene()):
        np.save(tmp_path / f"frames/{at}.npy", frame)
    sequences = open_sequences(tmp_path)
    assert sequences.names == ["frames", "listed", "named", "walk"]
    assert all(np.array_equal(sequences[at], clean()) for at in range(4))


def test_mask_videos_are_read_and_camera_footage_is_named(tmp_path):
    cv2 = pytest.importorskip("cv2")
    for name, codec, frames in (
        ("lossy.mp4", "mp4v", tinted((255, 255, 255))),
        ("jpeg.avi", "MJPG", tinted((0, 255, 0))),
        ("street.mp4", "mp4v", photographs()),
    ):
        writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter_fourcc(*codec), 25, (256, 192))
        for frame in frames:
            writer.write(frame)
        writer.release()
    first, *rest = map(Image.fromarray, white())
    first.save(tmp_path / "moving.gif", save_all=True, append_images=rest)
    (tmp_path / "truncated.mp4").write_bytes(b"not a video")
    sequences = open_sequences(tmp_path)
    assert sequences.names == ["jpeg", "lossy", "moving", "street", "truncated"]
    assert all(overlap(sequences[at], clean()) > 0.9 for at in range(3))
    causes = survey(sequences, ProcessGroup(), judge=False).left_out
    assert "camera footage" in causes[3] and "segment" in causes[3] and "not a readable video" in causes[4]


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_photographs_are_no_masks(tmp_path, mode):
    with pytest.raises(GoudaError, match="photographs"):
        open_sequences(save_images(tmp_path, photographs(), "{}.jpg", mode))[0]


def test_tight_crops_of_different_sizes():
    crops = [frame[ndimage.find_objects(frame.astype(int))[0]] for frame in scene()]
    assert overlap(Sequences([crops])[0], clean()) > 0.85


@pytest.mark.parametrize("width", [64, 86])
def test_frames_of_the_right_height_are_aligned_unless_they_are_already(width):
    small = ndimage.zoom(white()[:, :, 42:234], (1, 1 / 3, 1 / 3), order=1)
    assert overlap(Sequences([np.pad(small, [(0, 0), (0, 0), (0, width - 64)])])[0], clean()) > 0.75


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 3), st.integers(0, 191), st.integers(0, 255), st.sampled_from([32, 64, 128]))
def test_what_opengait_aligned_passes_bit_for_bit_specks_and_all(person, row, column, size):
    masks = white(person)
    masks[::2, row : row + 2, column : column + 2] = 255
    theirs = align(masks, size)
    for stored in (theirs, list(theirs), theirs / 255):
        assert np.array_equal(to_silhouettes(stored, "walk", size).frames, theirs)


def test_aligned_images_pass_bit_for_bit(tmp_path):
    assert np.array_equal(open_sequences(save_images(tmp_path, aligned()))[0], aligned())


def test_a_parsing_model_gets_the_labels(tmp_path):
    parts = open_sequences(save_images(tmp_path, labels()), parsing=True)[0]
    assert np.unique(parts).tolist() == [0, 1, 5, 9, 19] and overlap((parts > 0) * 255, clean()) > 0.85
    assert np.array_equal(Sequences([parts], parsing=True)[0], parts)
    assert np.array_equal(Sequences([parts])[0], (parts > 0) * 255)


def test_silhouettes_are_found_beside_smpl_and_unaligned_masks(tmp_path):
    dump(tmp_path / "a/b/aligned-sils.pkl", aligned())
    dump(tmp_path / "a/b/masks.pkl", white(1))
    dump(tmp_path / "a/b/smpl.pkl", np.ones((12, 85)))
    assert np.array_equal(open_sequences(tmp_path)[0], aligned())


def test_masks_of_any_kind_are_found_beside_a_pose_pickle(tmp_path):
    for name in ("array", "images"):
        dump(tmp_path / name / "pose.pkl", np.ones((12, 17, 3)))
    np.save(tmp_path / "array/masks.npy", scene())
    save_images(tmp_path / "images", white())
    sequences = open_sequences(tmp_path)
    assert np.array_equal(sequences[0], clean()) and np.array_equal(sequences[1], clean())


def test_specks_at_the_top_and_bottom_do_not_make_a_frame_aligned():
    masks = np.pad(np.kron(aligned() > 127, np.ones((2, 2), bool)), [(0, 0), (30, 34), (48, 56)])
    masks[:, [0, -1], 5] = True
    assert overlap(Sequences([masks])[0], clean()) > 0.85


def test_resizing_aligned_frames_is_told():
    large = Sequences([align(white(), 128)])
    assert large.stored_size() == (128, 128) and overlap(large[0], clean()) > 0.85
    assert '"frame_height: 128"' in survey(large, ProcessGroup()).notes[0]
    assert not survey(Sequences(large.items, height=128), ProcessGroup()).notes


def test_images_are_decoded_once_without_a_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("opengait_gouda.data.store.UNPACKED", 60_000)  # The second walk is packed.
    for person in (0, 1):
        save_images(tmp_path / str(person), white(person))
    sequences = open_sequences(tmp_path, cache=False)
    first = [sequences[0], sequences[1]]
    monkeypatch.setattr(readers, "_image", None)
    assert np.array_equal([sequences[0], sequences[1]], first)
