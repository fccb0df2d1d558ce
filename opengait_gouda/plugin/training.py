"""What a model overrides so that OpenGait's run_train drives an adaptation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ..engine.assembly import assemble
from ..engine.batches import Batch
from ..engine.recipe import Recipe
from ..engine.run import Adaptation
from ..method.losses import GoudaLoss
from ..recipes import RECIPES
from .host_config import PREFIX
from .outcome import finish_run
from .stored_config import store_config

Model: Any = object  # These methods are mixed into an OpenGait model.


class RecipeLoss(nn.Module):
    """The loss of a recipe other than the paper's, in the form that OpenGait's LossAggregator calls."""

    def __init__(self, run: Adaptation, loss_term_weight: float) -> None:
        super().__init__()
        self.run, self.loss_term_weight = run, loss_term_weight

    def forward(self, embeddings: Tensor, plan: Any) -> tuple[Tensor, dict[str, Tensor]]:
        return self.run.recipe.loss(embeddings, plan)


class Training(Model):
    def assemble_run(self) -> None:
        run_config, encoder, log = self.run_config, self.gouda_encoder, self.msg_mgr.log_info
        self.sequences = run_config.sequences(train=True)
        log(f"{self.sequences.describe()}\n{run_config.describe_input(self.sequences)}")
        settings = run_config.settings_for(self.sequences)
        # The latest state is named only so that TensorBoard keeps its curves. A finished run is left alone.
        is_latest = self.wanted_iteration == encoder.group.on_first(
            lambda: max(run_config.folder.iterations(), default=0)
        )
        self.run = assemble(
            RECIPES[settings.recipe],
            settings,
            self.sequences,
            run_config.views,
            encoder,
            run_config.folder,
            log,
            iteration=None if is_latest else self.wanted_iteration,
            plot=self._plot,
            scaler=getattr(self, "Scaler", None),
        )
        store_config(run_config, encoder.group)
        self.optimizer = self.run.optimizer
        # DDP would hold a gradient of zeros for each, and send it between the ranks in every step.
        self._ddp_params_and_buffers_to_ignore = list(encoder.idle_weights(self.run.embedder.example))

        losses = self.loss_aggregator.losses
        if not _is_equation_4(self.run.recipe):
            losses[PREFIX] = RecipeLoss(self.run, losses[PREFIX].loss_term_weight)
        losses[PREFIX].register_forward_hook(self._note_loss, with_kwargs=True)

    def gouda_batches(self) -> Iterator[Batch]:
        """Stage after stage. Running out of them ends OpenGait's loop."""
        for batch in self.run.batches():
            self.iteration = self.msg_mgr.iteration = self.run.iteration  # A solve counts as an iteration too.
            self._batch = batch
            yield batch
        result = finish_run(self.run_config, self.sequences, self.gouda_encoder)
        self.reply(result)
        self.msg_mgr.flush()
        self.msg_mgr.log_info(f"The model is {result['best']}, and the report is {result['report']}")

    def inputs_pretreament(self, batch: Batch) -> Batch:
        return batch

    def forward(self, batch: Batch) -> dict[str, Any]:
        features: dict[str, Any] = {"embeddings": self.run.gathered(self.run.embed(batch), batch)}
        if isinstance(self.loss_aggregator.losses[PREFIX], RecipeLoss):
            features["plan"] = batch.plan
        return {"training_feat": {PREFIX: features}, "visual_summary": {}}

    def save_ckpt(self, iteration: int) -> None:
        """OpenGait calls this after every step that it did not skip."""
        self.run.stepped()

    def _note_loss(self, loss: nn.Module, args: Any, features: dict[str, Any], result: Any) -> tuple[Tensor, Any]:
        value, terms = result
        return value, self.run.note_loss(value, terms, features["embeddings"], self._batch)

    def _plot(self, scalars: dict[str, float]) -> None:
        self.msg_mgr.iteration = self.run.iteration if hasattr(self, "run") else 0
        self.msg_mgr.write_to_tensorboard({f"scalar/{PREFIX}/{name}": value for name, value in scalars.items()})


def _is_equation_4(recipe: Recipe) -> bool:
    """Whether the recipe's loss is its GoudaLoss and no more. A subclass that overrides `loss` may add to it."""
    overrides = sum("loss" in vars(kind) for kind in type(recipe).__mro__ if kind is not Recipe)
    return type(getattr(recipe, "criterion", None)) is GoudaLoss and overrides == 1
