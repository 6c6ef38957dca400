# The paper's network learns from trained teachers, as an overlay on train.yaml: --teachers RUN_A,RUN_B
# Train the teachers on the same dataset, so that they have not seen the student's validation knees.

teachers: []
teacher_weight: 0.7

epochs: 6
balanced: false
resolutions: [48, 48, 48, 48, 48, 64, 64, 64, 64, 64, 96, 96]

loss:
  _target_: monai_siamgap.training.DistillationLoss
  teachers: "@teachers"
  weight: "@teacher_weight"
  student: "@network"
  grades: $@cohort.grades
  batches: "@train#dataloader"
train#trainer#prepare_batch: {_target_: monai_siamgap.training.pairs_and_knees, _mode_: callable}
train#trainer#inferer: {_target_: monai_siamgap.training.WithPatchFeatures, inferer: "@train#inferer"}
+train#handlers: ["@loss"]
