# The paper's protocol, as an overlay on train.yaml. It needs a GPU: two cores take days.
# The paper gives no ranges for its augmentations; these are Tiulpin's, whose patches it uses.

grades: [0, 2]
epochs: 500
batch_size: 32
learning_rate: 0.001
weight_decay: 0.0003
dropout: 0.2
balanced: true
resolutions: null
bfloat16: false
keep_best: true
calibrate: false

network_def#init_gain: 1.0
optimizer#_target_: torch.optim.Adam
lr_scheduler: {_target_: torch.optim.lr_scheduler.ConstantLR, optimizer: "@optimizer", factor: 1.0}
augmentation:
  _target_: monai_siamgap.transforms.RandPatchPairs
  rotation: 15
  jitter: [0.03, 0.03]
  brightness: 0.3
  contrast: 0.3
  gamma: [0.5, 2.5]
  whole_crop: $@network.whole_crop
