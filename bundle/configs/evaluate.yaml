# Evaluates this bundle's weights on the test split if there is one, else on validation:
#   python -m monai.bundle run evaluating --config_file "['train.yaml','evaluate.yaml']" --dataset_dir DIR

output_dir: siamgap-evaluation
split: null  # val, test or all

grades: $@bundle.grades
pipeline: $@bundle.pipeline()
network: $@pipeline.tuned_network(@torch_device)
+cohort:
  earlier_run: $@bundle.root.parent
+validate:  # the steps of inference.yaml, in place of training's
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: monai_siamgap.transforms.LoadCropd, keys: image}
      - $@pipeline.preprocessing
  dataset:
    _target_: monai_siamgap.datasets.CropDataset
    data: $@cohort.records(@cohort.held_out(@split))
    transform: "@validate#preprocessing"
    cache_dir: "@cache_dir"
  dataloader:
    _target_: monai_siamgap.datasets.Batches
    dataset: "@validate#dataset"
    batch_size: 16
    device: "@torch_device"
    transform: null
  inferer: {_target_: monai_siamgap.inference.PipelineInferer, pipeline: "@pipeline"}

initialize:
  - {_target_: monai_siamgap.workflow.initialize, base_config: train.yaml}
evaluating:
  _target_: monai_siamgap.training.evaluate
  evaluator: "@validate#evaluator"
  pipeline: "@pipeline"
  cohort: "@cohort"
  split: $@cohort.held_out(@split)
  output_dir: "@output_dir"
  check_crops: "@check_crops"
run: "@evaluating"
