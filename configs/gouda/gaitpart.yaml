# GaitPart, from any source to any target of the paper's Table 1. docs/paper.md shows how to pick a pair.
data_cfg:
  dataset_name: CASIA-B  # The target: CASIA-B, OUMVLP, GREW, GREW* or Gait3D.
  dataset_root: your_path
  num_workers: 2

gouda:
  recipe: paper
  source_checkpoint: your_checkpoint.pt
  source_dataset: OUMVLP

model_cfg:
  model: GaitPart
  backbone_cfg:
    type: Plain
    in_channels: 1
    layers_cfg: [BC-32, BC-32, M, FC-64-2, FC-64-2, M, FC-128-3, FC-128-3]
  SeparateFCs: {in_channels: 128, out_channels: 128, parts_num: 16}
  bin_num: [16]

# What differs in OpenGait's checkpoints for these sources.
model_cfg_by_source:
  OUMVLP: &deeper
    backbone_cfg:
      layers_cfg: [BC-32, BC-32, M, BC-64, BC-64, M, FC-128-3, FC-128-3, FC-256-3, FC-256-3]
    SeparateFCs: {in_channels: 256, out_channels: 256}
  GREW: *deeper

# Without the plugin, these two make OpenGait stop instead of training on the target's labels.
loss_cfg: {type: GoudaLoss, log_prefix: gouda}
trainer_cfg: {sampler: {type: GoudaSampler}}
