# The second step of the shipped recipe, as an overlay on train.yaml: --teachers RUN, a run of whole_joint.yaml.
# Siamese-GAP starts from the teacher's first stages, and learns a mix of the grade and the teacher's probabilities.

teachers: []
teacher_weight: 0.4

epochs: 12
batch_size: 24
learning_rate: 0.0005
max_grad_norm: 5.0
balanced: false
resolutions: 160
slip: 0.02
half_weights: true

network_def#trunk: efficientnetv2_s
network#trunk_from: "@teachers"

augmentation:
  _target_: Compose
  transforms:
    - {_target_: monai_siamgap.transforms.RandWarp, rotation: 8, zoom: 0.16, shift: 0.05, bend: 2}
    - {_target_: monai_siamgap.transforms.RandReprocess, prob: 0.3}
    - {_target_: monai_siamgap.transforms.RandWindowAndBorder, prob: 0.06}
    - _target_: monai_siamgap.transforms.RandPatchPairs
      brightness: 0.15
      contrast: 0.15
      gamma: [0.55, 1.8]
      sharpness: 1.0
      noise: 0.08
      squash: 1.4
      shrink: 2.2
      jpeg: 1.2

optimizer#params: {_target_: monai_siamgap.training.decay_groups, network: "@network"}
lr_scheduler#warm_up: 0.05
loss:
  _target_: monai_siamgap.training.DistillationLoss
  teachers: "@teachers"
  weight: "@teacher_weight"
  student: null
  grades: $@cohort.grades
  batches: "@train#dataloader"
  criterion: {_target_: monai_siamgap.training.OrdinalLoss, ranked: 1.0}
train#trainer#prepare_batch: {_target_: monai_siamgap.training.pairs_and_knees, _mode_: callable}
+train#handlers: ["@loss"]
