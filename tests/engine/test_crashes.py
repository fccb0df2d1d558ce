import errno
import json
import os
import resource
import shutil
import signal
import sys

import pytest
import torch

from opengait_gouda import GoudaError, adapt, driver
from opengait_gouda.engine import weights
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.errors import Stopped
from opengait_gouda.recipes.paper import PaperRecipe

from .. import processes
from ..fixtures import INSTANT, QUICK, QUICK_FAST, Tiny, in_memory, last_weights, same_weights

pytestmark = pytest.mark.usefixtures("no_report")


def adapt_until(target, settings, event, count, number):
    """Signal this process at its nth forward pass, or in its nth write: with the new file whole, or half written."""
    seen, fsync, model = [], os.fsync, Tiny()

    def tick(*_):
        seen.append(None)
        if len(seen) == count:
            os.kill(os.getpid(), number)

    def syncing(file):
        if event == "torn" and len(seen) + 1 == count:
            os.ftruncate(file, 100)
        tick()
        fsync(file)

    if event == "forward":
        model.register_forward_hook(tick)
    else:
        os.fsync = syncing
    driver.publish = lambda *_: None
    try:
        adapt(model, **target, output="run", **settings)
    except Stopped as stop:
        sys.stdout.flush()
        os._exit(stop.exit_code)


def outcome(folder):
    summary = json.loads((folder / "summary.json").read_text())
    return last_weights(folder), torch.load(folder / "best.pt")["model"], {**summary, "seconds": 0}


@pytest.mark.parametrize("settings", [QUICK, QUICK_FAST, INSTANT], ids=["paper", "fast", "instant"])
def test_a_run_killed_anywhere_resumes_bit_for_bit(tmp_path, settings):
    target, passes, writes, model = in_memory(), [], [], Tiny()
    model.register_forward_hook(lambda *_: passes.append(None))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", writes.append)
        adapt(model, **target, output=tmp_path / "calm", **settings)
    last, best, summary = outcome(tmp_path / "calm")
    points = [("forward", len(passes) * tenth // 10) for tenth in (1, 5, 8, 10)]
    points += [("write", len(writes) * tenth // 10) for tenth in (3, 6, 10)]
    points += [("torn", len(writes) * tenth // 10) for tenth in (2, 5, 9)]
    for event, count in points:
        (place := tmp_path / f"{event}{count}").mkdir()
        ended = processes.run(place, adapt_until, target, settings, event, count, signal.SIGKILL)
        assert ended.codes == [-signal.SIGKILL], ended.output
        adapt(Tiny(), **target, output=place / "run", **settings)
        resumed = outcome(place / "run")
        assert same_weights(resumed[0], last) and same_weights(resumed[1], best) and resumed[2] == summary, (
            event,
            count,
        )
        assert not list(place.rglob("*.partial")) and len(list(place.rglob("state-*.pt"))) <= 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_step_and_exits(tmp_path, number):
    settings, training, model = {**QUICK, "repeats": 1}, [], Tiny()
    model.register_forward_hook(lambda module, *_: training.append(module.training))
    adapt(model, **in_memory(), output=tmp_path / "calm", **settings)
    second_step = [at for at, learning in enumerate(training, 1) if learning][2]
    assert processes.run(tmp_path, adapt_until, in_memory(), settings, "forward", second_step, number).codes == [
        128 + number
    ]
    first, saved = RunFolder(tmp_path / "run").iterations()
    assert first == 0 and saved in (2, 3)  # The model also runs once to be measured.
    adapt(Tiny(), **in_memory(), output=tmp_path / "run", **settings)
    assert same_weights(last_weights(tmp_path / "run"), last_weights(tmp_path / "calm"))


def test_a_disk_that_fills_in_the_middle_of_a_checkpoint(tmp_path):
    folder, limits = RunFolder(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    folder.save_model(0, {"weight": torch.ones(3)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        with pytest.raises(GoudaError, match="File too large"):
            folder.save_model(0, {"weight": torch.zeros(2**23)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert folder.load_weights(0)["weight"].tolist() == [1, 1, 1]


def test_copies_share_a_large_tensor_until_it_changes(monkeypatch):
    monkeypatch.setattr(weights, "LARGE", 100)
    layer = torch.nn.Linear(10, 10)
    first, second = weights.copy_weights(layer), weights.copy_weights(layer)
    layer.weight.data[3, 3] += 1
    assert first["weight"] is second["weight"] and first["bias"] is not second["bias"]
    assert (
        torch.equal(weights.copy_weights(layer)["weight"], layer.weight) and first["weight"][3, 3] < layer.weight[3, 3]
    )


def test_a_full_disk_damages_nothing(tmp_path, monkeypatch):
    written = {}

    def fill(file):
        if len(RunFolder(tmp_path).iterations()) == 2:
            written.update({path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")})
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill)
    with pytest.raises(GoudaError, match="No space left"):
        adapt(Tiny(), **in_memory(), output=tmp_path, **QUICK)
    assert len(written) >= 5 and all(path.read_bytes() == content for path, content in written.items())
    assert not list(tmp_path.rglob("*.partial"))


def test_a_changed_run_is_refused_with_the_difference(tmp_path):
    adapt(Tiny(), **in_memory(), output=tmp_path, **QUICK)
    best, other_model, other_data = (tmp_path / "best.pt").read_bytes(), Tiny(), in_memory()
    other_model.head.bias.data += 1
    other_data["sequences"][3] = other_data["sequences"][4]
    for model, change, message in (
        (Tiny(), {"lr": 0.5}, "lr was 0.001, and is now 0.5"),
        (other_model, {}, "source model"),
        (Tiny(), other_data, "the data was.*gouda init --from"),
        (Tiny(), {"recipe_class": type("Mine", (PaperRecipe,), {})}, "recipe was paper, and is now .*Mine"),
        (Tiny(), {"views": [view + 1 for view in in_memory()["views"]]}, "views"),
    ):
        with pytest.raises(GoudaError, match=message):
            adapt(model, output=tmp_path, **{**in_memory(), **QUICK, **change})
    assert (tmp_path / "best.pt").read_bytes() == best


def test_a_folder_in_use_or_not_ours_or_newer_is_refused(tmp_path):
    holder = RunFolder(tmp_path / "busy")
    holder.claim()
    for name, file, content in (("theirs", "best.pt", "precious"), ("newer", "run.json", '{"format": 99}')):
        (tmp_path / name).mkdir()
        (tmp_path / name / file).write_text(content)
    for name, message in (
        ("busy", "Another process"),
        ("theirs", "from something else"),
        ("newer", "has format 99"),
    ):
        with pytest.raises(GoudaError, match=message):
            adapt(Tiny(), **in_memory(), output=tmp_path / name, **QUICK)
    assert (tmp_path / "theirs/best.pt").read_text() == "precious"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_a_finished_run_stays_whole_even_without_its_checkpoints(tmp_path):
    summary = adapt(Tiny(), **in_memory(), output=tmp_path, **QUICK)
    shutil.rmtree(tmp_path / "checkpoints")
    before, model = contents(tmp_path), Tiny()
    assert adapt(model, **in_memory(), output=tmp_path, **QUICK) == summary and summary["selected_iteration"]
    assert contents(tmp_path) == before and same_weights(model.state_dict(), torch.load(tmp_path / "best.pt")["model"])


def test_going_back_sets_the_later_files_aside_and_ends_the_same(tmp_path):
    adapt(Tiny(), **in_memory(), output=tmp_path, **QUICK)
    before, last = set(contents(tmp_path).values()), last_weights(tmp_path)
    adapt(Tiny(), **in_memory(), output=tmp_path, iteration=RunFolder(tmp_path).iterations()[0], **QUICK)
    assert before <= set(contents(tmp_path).values()) and same_weights(last_weights(tmp_path), last)
    assert same_weights(last_weights(tmp_path / "superseded/1"), last)
