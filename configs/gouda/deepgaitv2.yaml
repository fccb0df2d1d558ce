# DeepGaitV2, from any source to any target of the paper's Table 1. docs/paper.md shows how to pick a pair.
data_cfg:
  dataset_name: CASIA-B  # The target: CASIA-B, OUMVLP, GREW, GREW* or Gait3D.
  dataset_root: your_path
  num_workers: 2

gouda:
  recipe: paper
  source_checkpoint: your_checkpoint.pt
  source_dataset: OUMVLP

model_cfg:
  model: DeepGaitV2
  Backbone: {mode: p3d, in_channels: 1, layers: [1, 1, 1, 1], channels: [64, 128, 256, 512]}
  SeparateBNNecks: {class_num: 0}  # Read from the checkpoint.

# What differs in OpenGait's checkpoints for these sources.
model_cfg_by_source:
  GREW: &deeper
    Backbone: {layers: [1, 4, 4, 1]}
  Gait3D: *deeper

# Without the plugin, these two make OpenGait stop instead of training on the target's labels.
loss_cfg: {type: GoudaLoss, log_prefix: gouda}
trainer_cfg: {sampler: {type: GoudaSampler}}
