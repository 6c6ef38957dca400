# The first step of the shipped recipe, as an overlay on train.yaml: EfficientNetV2-S on the whole joint.

pretrained: true  # ImageNet's weights; or a Hugging Face model, or a folder with its model.safetensors

seed: 5
epochs: 6
batch_size: 16
learning_rate: 0.0004
dropout: 0.0
max_grad_norm: 5.0
balanced: false
resolutions: null
half_weights: true

network_def:
  _target_: monai_siamgap.networks.WholeJointNet
  num_classes: $@cohort.num_classes
  dropout: "@dropout"
  pretrained: "@pretrained"

augmentation:
  _target_: Compose
  transforms:
    - {_target_: monai_siamgap.transforms.RandWarp, rotation: 10, zoom: 0.15, shift: 0.05, bend: 2}
    - {_target_: monai_siamgap.transforms.RandReprocess, prob: 0.3}
    - _target_: monai_siamgap.transforms.RandPatchPairs
      brightness: 0.15
      contrast: 0.15
      gamma: [0.55, 1.8]
      sharpness: 1.0
      noise: 0.06
      whole_crop: true

optimizer#params: {_target_: monai_siamgap.training.decay_groups, network: "@network"}
lr_scheduler#warm_up: 0.1
loss: {_target_: monai_siamgap.training.OrdinalLoss, ranked: 1.0}
validate#inferer#mirror: true
