import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.config import Settings
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.run import Adaptation
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.engine.setup import RECIPES, make_optimizer, prepare
from opengait_gouda.method import criterion, similarity, triplets
from opengait_gouda.views.estimate import Estimate

from .. import processes
from ..fixtures import QUICK, QUICK_FAST, Tiny, in_memory, same_weights


def first_step(folder, target, values, screen):
    dist.init_process_group("gloo")
    similarity.TILE = criterion.TILE = 16
    triplets.worth_screening = lambda *given: screen
    group, settings, model = ProcessGroup(dist.get_rank(), dist.get_world_size()), Settings(**values), Tiny()
    model.layers[3].p = 0
    encoder, store, calls = Encoder(model, group), RunFolder(folder / "run"), []
    model.register_forward_hook(lambda module, inputs, output: calls.append(len(output)))
    views = [Estimate(view, 1) for view in target["views"]]
    prepared = prepare(settings, Sequences(target["sequences"]), target["subjects"], views, encoder, store, print)
    recipe = RECIPES[settings.recipe](settings, prepared.train, encoder)
    run = Adaptation(settings, prepared, recipe, make_optimizer(model, settings), store, print)
    batch = next(run.batches())
    encoder.forward = DistributedDataParallel(model)
    run.loss(run.embed(batch), batch)[0].backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    torch.save((run.mined[0], vars(run.checks[0]), gradients, sum(calls)), folder / f"{group.rank}.pt")


@pytest.mark.parametrize(
    ("settings", "screen"), [(QUICK, False), (QUICK, True), (QUICK_FAST, False)], ids=["paper", "screened", "fast"]
)
def test_two_ranks_share_the_work_and_get_what_one_gets(tmp_path, settings, screen):
    for ranks in (1, 2):
        (folder := tmp_path / str(ranks)).mkdir()
        ended = processes.run(
            folder, first_step, folder, in_memory(), {**settings, "batch_triplets": 7}, screen, ranks=ranks
        )
        assert ended.codes == [0] * ranks, ended.output
    mined, check, gradients, clips = torch.load(tmp_path / "1/0.pt")
    for rank in (0, 1):
        theirs = torch.load(tmp_path / f"2/{rank}.pt")
        assert same_weights(theirs[0], mined) and theirs[1] == check and theirs[3] < 0.75 * clips
        torch.testing.assert_close(theirs[2], gradients, atol=1e-5, rtol=1e-4)
