# Grades every knee in a folder of radiographs, as `siamgap predict` does:
#   python -m monai.bundle run inference --config_file inference.yaml --dataset_dir FOLDER --output_dir DIR

bundle_root: {_target_: monai_siamgap.workflow.bundle_root}
dataset_dir: null
output_dir: siamgap-predictions
device: {_target_: monai_siamgap.runtime.devices.choose_device}
report: true
dicom: false

# Training writes this block to match the weights.
network_def:
  _target_: monai_siamgap.networks.SiameseGAPNet
  num_classes: 5
  resolution: 128
  levels: [1, 2, 3, 4]
  pooling: avg
  fusion: sum
  trunk: resnet18

dataset: ["@dataset_dir"]
evaluator:
  _target_: monai_siamgap.inference.prediction.CohortEvaluator
  inputs: "@dataset"
  output: "@output_dir"
  grader: {_target_: monai_siamgap.Grader, bundle: "@bundle_root", device: "@device"}
  report: "@report"
  dicom: "@dicom"

# The same steps for a program that runs the network itself, one knee a file, as MONAI Label's stock app does.
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_siamgap.inference.hosted.LoadKneed, keys: image, bundle: "@bundle_root"}
    - {_target_: monai_siamgap.transforms.CutPatchPaird, keys: image, whole_crop: $@network_def.whole_crop}
inferer: {_target_: monai_siamgap.inference.hosted.CheckedInferer, bundle: "@bundle_root"}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: Activationsd, keys: pred, softmax: true}

initialize:
  - {_target_: monai_siamgap.workflow.initialize, base_config: inference.yaml}
inference: $@evaluator.run()
run: "@inference"
