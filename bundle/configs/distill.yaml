# The paper's network learns from trained teachers, as an overlay on train.yaml: --teachers RUN_A,RUN_B
# Train the teachers on the same dataset, so that they have not seen the student's validation knees.

teachers: []
teacher_weight: 0.8

epochs: 7
balanced: false
resolutions: [64, 64, 64, 64, 64, 64, 96]

train#trainer#prepare_batch:
  _target_: monai_siamgap.training.step.TeacherTargets
  teachers: "@teachers"
  weight: "@teacher_weight"
  grades: $@cohort.grades
  batches: "@train#dataloader"
  inferer: "@train#inferer"
