"""What a model overrides so that OpenGait's run_test scores an adaptation."""

from __future__ import annotations

from importlib import import_module
from types import SimpleNamespace
from typing import Any

from ..engine.encoder import MISFITS
from .outcome import score_test_set

Model: Any = object  # These methods are mixed into an OpenGait model.

# The protocols that OpenGait's evaluators know too: the function, and the data set's name there.
_HOST_EVALUATORS = {
    "casia-b": ("evaluate_indoor_dataset", "CASIA-B"),
    "oumvlp": ("evaluate_indoor_dataset", "OUMVLP"),
    "casia-e": ("evaluate_indoor_dataset", "CASIA-E"),
    "sustech1k": ("evaluate_indoor_dataset", "SUSTech1K"),
    "ccpg": ("evaluate_CCPG", "CCPG"),
    "ccgr": ("evaluate_CCGR_MINI", "CCGR"),
    "gait3d": ("evaluate_Gait3D", "Gait3D"),
    "grew": ("evaluate_real_scene", "GREW"),
}


class Testing(Model):
    def inference(self, rank: int) -> dict[str, Any]:
        """Score the source beside the adapted model, and hand the latter's embeddings to OpenGait's evaluator."""
        scored = score_test_set(
            self.run_config, self.gouda_encoder, self.command, self.wanted_iteration, self.msg_mgr.log_info
        )
        self.reply(scored.scores)
        if scored.embeddings is None:  # OpenGait evaluates on the first rank alone.
            return {}
        labels, types, views = map(list, zip(*([*name.split("/", 2), "", ""][:3] for name in scored.names)))
        dataset = SimpleNamespace(label_list=labels, types_list=types, views_list=views)
        self.test_loader = SimpleNamespace(dataset=dataset)
        self._choose_evaluator(scored.protocol)
        return {"embeddings": scored.embeddings.numpy()}

    def _choose_evaluator(self, protocol: str) -> None:
        """OpenGait's evaluators take only the data sets that they know, and those only whole."""
        evaluators, evaluator_cfg = import_module("evaluation.evaluator"), self.cfgs["evaluator_cfg"]
        name, dataset_there = _HOST_EVALUATORS.get(protocol, (None, None))

        def scored_by_gouda(data: dict[str, Any], dataset: str, metric: str) -> Any:
            if name is None:
                return None
            evaluate = getattr(evaluators, name)
            try:
                return evaluate(data, dataset_there, **import_module("utils").get_valid_args(evaluate, evaluator_cfg))
            except (*MISFITS, ArithmeticError) as error:
                self.msg_mgr.log_info(f"OpenGait's {name} cannot repeat these scores on this test set: {error!r}.")
                return None

        vars(evaluators)[scored_by_gouda.__name__] = scored_by_gouda
        evaluator_cfg["eval_func"] = scored_by_gouda.__name__
