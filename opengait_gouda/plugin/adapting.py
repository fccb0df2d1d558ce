"""The subclass through which OpenGait's own run_train and run_test drive an adaptation."""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..data.datasets import known_as
from ..data.sequences import MAX_FRAMES
from ..engine.run import Adaptation, Batch
from ..engine.run_folder import BEST, REPORT, SUMMARY
from ..engine.setup import RECIPES, make_optimizer, prepare, run_identity
from ..engine.shutdown import StopSignals, on_first_rank
from ..errors import GoudaError
from ..evaluation.report import write_report
from ..evaluation.scoring import LabelledSet, describe
from ..files import write_atomic
from ..request import Request
from .checkpoints import load_strictly
from .compat.devices import world
from .job import Job
from .network import build_as, encoder_for, renamed

# The protocols that OpenGait's evaluators know too: function, and the data set's name there.
_HOST_EVALUATORS = {
    "casia-b": ("evaluate_indoor_dataset", "CASIA-B"),
    "oumvlp": ("evaluate_indoor_dataset", "OUMVLP"),
    "gait3d": ("evaluate_Gait3D", "Gait3D"),
    "grew": ("evaluate_real_scene", "GREW"),
}


def adapting(base: Any, job: Job, request: Request) -> type:
    """A class of the same name as `base`, whose weights have the same names too."""
    group, folder, settings = world(), job.folder, job.block

    def reply(result: dict[str, Any]) -> None:
        if request.reply:
            paths = {"best": str(folder.path / BEST), "report": str(folder.path / REPORT)}
            write_atomic(Path(request.reply), json.dumps({**result, **paths}))

    class Adapting(base):
        def build_network(self, model_cfg: dict[str, Any]) -> None:
            build_as(self, job.source_dataset, super().build_network, model_cfg)

        def get_loader(self, data_cfg: dict[str, Any], train: bool = True) -> Any:
            """This runs before the weights are loaded, so nothing is embedded yet."""
            self.sequences = job.sequences(train, cache=True)
            if train:
                return getattr(import_module("data.sampler"), self.engine_cfg["sampler"]["type"])(self)
            levels = zip(*([*name.split("/", 2), "", ""][:3] for name in self.sequences.names))
            return SimpleNamespace(
                dataset=SimpleNamespace(**dict(zip(("label_list", "types_list", "views_list"), map(list, levels))))
            )

        def get_optimizer(self, optimizer_cfg: dict[str, Any]) -> Any:
            return make_optimizer(self, settings)

        def resume_ckpt(self, restore_hint: int | str) -> None:
            """A path stands for the source, and a number for one of this run's checkpoints."""
            load_strictly(self, job.source_weights, job.source_path)
            precision = settings.precision if self.training else "float32"
            self.encoder = encoder_for(self, super().forward, group, precision, job.workers)
            self.wanted = restore_hint if isinstance(restore_hint, int) else None
            if not self.training:
                return
            subjects = [entry.subject for entry in self.sequences.items]
            log = self.msg_mgr.log_info
            with StopSignals(group).caught():
                target = prepare(settings, self.sequences, subjects, job.views, self.encoder, folder, log)
            recipe = RECIPES[settings.recipe](settings, target.train, self.encoder)
            scaler = getattr(self, "Scaler", None)
            self.adaptation = Adaptation(settings, target, recipe, self.optimizer, folder, log, self._plot, scaler)
            self.engine.resume(self.wanted)
            self.iteration = self.engine.iteration

        def inputs_pretreament(self, batch: Batch) -> Batch:
            return batch

        def forward(self, batch: Batch) -> dict[str, Any]:
            feature = {
                "embeddings": self.engine.embed(batch),
                "batch": batch,
                "adaptation": self.adaptation,
            }
            return {"training_feat": {"gouda": feature}, "visual_summary": {}}

        def save_ckpt(self, iteration: int) -> None:
            self.engine.stepped(iteration)

        def finish(self) -> None:
            def publish() -> None:
                write_report(folder)
                reply(folder.read_json(SUMMARY))
                self.msg_mgr.flush()

            on_first_rank(group, publish)
            self.msg_mgr.log_info(f"The model is {folder.path / BEST}, and the report is {folder.path / REPORT}")

        def inference(self, rank: int) -> dict[str, Any]:
            """Score the source beside the adapted model, and hand the latter's embeddings to OpenGait's evaluator."""
            if self.wanted is None and not (folder.path / SUMMARY).exists():
                raise GoudaError(f"There is nothing to score in {folder.path} yet. Adapt first, with --phase train.")
            stored = folder.load(BEST) if self.wanted is None else folder.load_state(self.wanted)
            folder.refuse_changes(run_identity(settings, self))
            self.encoder.probe(self.sequences.height, self.sequences.width)
            limit = self.engine_cfg["sampler"].get("frames_all_limit", -1)
            protocol = request.protocol or ("grew-star" if job.dataset == "GREW*" else None)
            test = LabelledSet(
                self.sequences, group, protocol, job.partition.probes, limit if limit > 0 else MAX_FRAMES
            )
            direct = test.embed(self.encoder, "Embedding with the source model")
            self.load_state_dict(stored["model"])
            self.msg_mgr.log_info(f"Scoring iteration {stored['iteration']} of {folder.path}")
            adapted = test.embed(self.encoder, "Embedding with the adapted model") if stored["iteration"] else direct

            def score() -> None:
                final = self.wanted is None and folder.read_json(SUMMARY)["finished"]
                scores = test.compare(direct, adapted, folder if final else None)
                self.msg_mgr.log_info(describe(scores))
                if request.export:
                    test.export(Path(request.export), direct, adapted)
                reply(scores)

            on_first_rank(group, score)
            self._choose_evaluator(test)
            return {"embeddings": adapted.numpy()}

        def _choose_evaluator(self, test: LabelledSet) -> None:
            """OpenGait's evaluators take only the names and folders of the data sets that they know."""
            evaluator, data = self.cfgs["evaluator_cfg"], self.cfgs["data_cfg"]
            function, dataset = _HOST_EVALUATORS.get(test.protocol.name, ("", ""))
            complete = len(test.protocol.probes) == 3 if dataset == "CASIA-B" else known_as(job.dataset) == dataset
            if complete:
                evaluator["eval_func"], data["test_dataset_name"] = function, dataset
            elif request.protocol or known_as(job.dataset) not in ("CASIA-E", "SUSTech1K", "CCPG", "CCGR"):
                vars(import_module("evaluation.evaluator"))["scored_by_gouda"] = lambda data, dataset, metric: None
                evaluator["eval_func"] = "scored_by_gouda"

        def _plot(self, scalars: dict[str, float]) -> None:
            self.msg_mgr.write_to_tensorboard({f"scalar/gouda/{name}": value for name, value in scalars.items()})

    return renamed(Adapting, base)
