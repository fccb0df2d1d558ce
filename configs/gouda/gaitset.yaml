# GaitSet, from any source to any target of the paper's Table 1. docs/paper.md shows how to pick a pair.
data_cfg:
  dataset_name: CASIA-B  # The target: CASIA-B, OUMVLP, GREW, GREW* or Gait3D.
  dataset_root: your_path
  num_workers: 2

gouda:
  recipe: paper
  source_checkpoint: your_checkpoint.pt
  source_dataset: OUMVLP

model_cfg:
  model: GaitSet
  in_channels: [1, 32, 64, 128]
  SeparateFCs: {in_channels: 128, out_channels: 256, parts_num: 62}
  bin_num: [16, 8, 4, 2, 1]

# What differs in OpenGait's checkpoints for these sources.
model_cfg_by_source:
  OUMVLP: &wider
    in_channels: [1, 64, 128, 256]
    SeparateFCs: {in_channels: 256}
  GREW: *wider

# Without the plugin, these two make OpenGait stop instead of training on the target's labels.
loss_cfg: {type: GoudaLoss, log_prefix: gouda}
trainer_cfg: {sampler: {type: GoudaSampler}}
