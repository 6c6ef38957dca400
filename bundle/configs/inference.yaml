# Grades every knee in a folder of radiographs, as `siamgap predict` does:
#   python -m monai.bundle run inference --config_file inference.yaml --dataset_dir FOLDER --output_dir DIR

bundle_root: {_target_: monai_siamgap.workflow.bundle_root}
dataset_dir: null
output_dir: siamgap-predictions
device: {_target_: monai_siamgap.compute.choose_device}
report: true
dicom: false
features: false

# From here to `pipeline` is how the bundle grades, on every route. A training writes its own.
network_def:
  _target_: monai_siamgap.networks.SiameseGAPNet
  num_classes: 5
  resolution: 160
  levels: [1, 2, 3, 4]
  pooling: avg
  fusion: sum
  trunk: efficientnetv2_s

preprocessing:
  _target_: Compose
  transforms:
    - {_target_: monai_siamgap.anatomy.LocateKneed, keys: image, bundle: "@bundle_root"}
    - {_target_: monai_siamgap.transforms.StandardizeCropd, keys: image}
    - {_target_: monai_siamgap.transforms.CutPatchPaird, keys: image}
inferer:
  _target_: monai_siamgap.inference.CheckedInferer
  bundle: "@bundle_root"
  inferer: {_target_: monai_siamgap.inference.FastInferer}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: Activationsd, keys: pred, softmax: true}

# Each is measured on every graded knee, and has a version of its own.
measurements:
  - {_target_: monai_siamgap.measurements.JointSpaceWidth, bundle: "@bundle_root"}
  - {_target_: monai_siamgap.measurements.Severity}
  - {_target_: monai_siamgap.measurements.FixedWidth}
  - {_target_: monai_siamgap.measurements.RimDistance}
  - {_target_: monai_siamgap.measurements.ConvergenceAngle}

pipeline:
  _target_: monai_siamgap.inference.Pipeline
  bundle: "@bundle_root"
  network: "@network_def"
  preprocessing: "@preprocessing"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  measurements: "@measurements"
  config: $parser.get()

dataset: ["@dataset_dir"]
evaluator:
  _target_: monai_siamgap.prediction.PredictEvaluator
  inputs: "@dataset"
  output: "@output_dir"
  grader: {_target_: monai_siamgap.Grader, bundle: "@pipeline", device: "@device"}
  report: "@report"
  dicom: "@dicom"
  features: "@features"

initialize:
  - {_target_: monai_siamgap.workflow.initialize, base_config: inference.yaml}
inference: $@evaluator.run()
run: "@inference"
