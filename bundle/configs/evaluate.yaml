# Evaluates this bundle's weights on the test split if there is one, else on validation:
#   python -m monai.bundle run evaluating --config_file "['train.yaml','evaluate.yaml']" --dataset_dir DIR

output_dir: siamgap-evaluation
split: null  # val, test or all

grades: $@bundle.grades
network: $@bundle.network().to(@torch_device)
+cohort:
  earlier_run: $@bundle.root.parent
+validate:
  dataset:
    _target_: monai_siamgap.datasets.CropDataset
    data: $@cohort.records(@cohort.held_out(@split))
    transform: "@validate#preprocessing"
    cache_dir: "@cache_dir"

initialize:
  - {_target_: monai_siamgap.workflow.initialize, base_config: train.yaml}
evaluating:
  _target_: monai_siamgap.training.evaluation.evaluate
  evaluator: "@validate#evaluator"
  bundle: "@bundle"
  cohort: "@cohort"
  split: $@cohort.held_out(@split)
  output_dir: "@output_dir"
run: "@evaluating"
