import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from opengait_gouda.compute.ranks import ProcessGroup
from opengait_gouda.data.sequences import Sequences
from opengait_gouda.engine.assembly import assemble
from opengait_gouda.engine.encoder import Encoder
from opengait_gouda.engine.run_folder import RunFolder
from opengait_gouda.recipes import RECIPES, parse_settings
from opengait_gouda.views.estimate import Estimate

from .. import processes
from ..fixtures import QUICK, QUICK_FAST, Tiny, in_memory, same_weights


def first_step(folder, target, values):
    dist.init_process_group("gloo")
    group, settings, model = ProcessGroup(dist.get_rank(), dist.get_world_size()), parse_settings(values), Tiny()
    model.layers[3].p = 0
    encoder, clips = Encoder(model, group), []
    model.register_forward_hook(lambda module, inputs, output: clips.append(len(output)))
    arguments = Sequences(target["sequences"]), [Estimate(view, 1) for view in target["views"]], encoder
    run = assemble(
        RECIPES[settings.recipe], settings, *arguments, RunFolder(folder), print, subjects=target["subjects"]
    )
    batch = next(run.batches())
    run.embed(batch)  # The first pass also measures the model, which DDP must not see.
    encoder.forward = DistributedDataParallel(model)
    run.loss(run.embed(batch), batch)[0].backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    torch.save((run.history.stages[0].mined, gradients, sum(clips)), folder / f"{group.rank}.pt")


@pytest.mark.parametrize("settings", [QUICK, QUICK_FAST], ids=["paper", "fast"])
def test_two_ranks_share_the_work_and_get_what_one_gets(tmp_path, settings):
    for ranks in (1, 2):
        (folder := tmp_path / str(ranks)).mkdir()
        ended = processes.run(folder, first_step, folder, in_memory(), {**settings, "batch_triplets": 7}, ranks=ranks)
        assert ended.codes == [0] * ranks, ended.output
    mined, gradients, clips = torch.load(tmp_path / "1/0.pt")
    for rank in (0, 1):
        theirs = torch.load(tmp_path / f"2/{rank}.pt")
        assert same_weights(theirs[0], mined) and theirs[2] < 0.75 * clips
        torch.testing.assert_close(theirs[1], gradients, atol=1e-4, rtol=1e-3)
