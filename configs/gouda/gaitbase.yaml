# GaitBase, from any source to any target of the paper's Table 1. docs/paper.md shows how to pick a pair.
data_cfg:
  dataset_name: CASIA-B  # The target: CASIA-B, OUMVLP, GREW, GREW* or Gait3D.
  dataset_root: your_path
  num_workers: 2

gouda:
  recipe: paper
  source_checkpoint: your_checkpoint.pt
  source_dataset: OUMVLP

model_cfg:
  model: Baseline
  backbone_cfg:
    type: ResNet9
    block: BasicBlock
    channels: [64, 128, 256, 512]
    layers: [1, 1, 1, 1]
    strides: [1, 2, 2, 1]
    maxpool: false
  SeparateFCs: {in_channels: 512, out_channels: 256, parts_num: 16}
  SeparateBNNecks: {in_channels: 256, parts_num: 16, class_num: 0}  # The count is read from the checkpoint.
  bin_num: [16]

# Without the plugin, these two make OpenGait stop instead of training on the target's labels.
loss_cfg: {type: GoudaLoss, log_prefix: gouda}
trainer_cfg: {sampler: {type: GoudaSampler}}
