# Trains the paper's network on five grades, on a schedule that suits a CPU:
#   python -m monai.bundle run training --config_file train.yaml --dataset_dir DIR

# Where
bundle_root: {_target_: monai_siamgap.workflow.bundle_root}
dataset_dir: null
output_dir: siamgap-run
cache_dir: null  # a folder on a fast disk, for a dataset beyond RAM
device: {_target_: monai_siamgap.compute.choose_device}
tracking_uri: null
experiment_name: monai-siamgap
mlflow_tags: {}

# What
grades: [0, 1, 2, 3, 4]
check_crops: true  # false for phantoms
folds: null  # cross-validation: validate on fold K of N
fold: null
seed: 0
epochs: 6
batch_size: 32
finetune: false  # start from this bundle's trained network, in place of network_def
learning_rate: $0.0002 if @finetune else 0.002
weight_decay: 0.05
dropout: 0.2
max_grad_norm: null
balanced: true
resolutions: $None if @finetune else [48, 48, 48, 64, 64, 64, 96, 128]
bfloat16: true  # on a CPU that has it
val_interval: 1
keep_best: false
average_with: []  # other fine-tunings from the same weights
calibrate: true
slip: 0.0  # the odds that a reader gives a neighbouring grade, however clear the knee
half_weights: false

network_def:
  _target_: monai_siamgap.networks.SiameseGAPNet
  num_classes: $@cohort.num_classes
  dropout: "@dropout"
  init_gain: 0.4

augmentation:
  _target_: monai_siamgap.transforms.RandPatchPairs
  rotation: 8
  jitter: [0.05, 0.06]
  zoom: 0.12
  brightness: 0.15
  contrast: 0.15
  gamma: [0.55, 1.8]
  sharpness: 1.0
  noise: 0.08
  whole_crop: $@network.whole_crop

optimizer:
  _target_: torch.optim.AdamW
  params: $[*@network.parameters(), *@loss.parameters()]
  lr: "@learning_rate"
  weight_decay: "@weight_decay"
  fused: true

lr_scheduler:
  _target_: monai_siamgap.training.warm_up_and_decay
  optimizer: "@optimizer"
  steps: $@epochs * len(@train#dataloader)
  warm_up: 0.08

loss: {_target_: torch.nn.CrossEntropyLoss}

# How
bundle: {_target_: monai_siamgap.Bundle, root: "@bundle_root"}
torch_device: {_target_: monai_siamgap.compute.choose_device, name: "@device"}
cohort:
  _target_: monai_siamgap.datasets.LabelledDataset
  dataset_dir: "@dataset_dir"
  grades: "@grades"
  folds: "@folds"
  fold: "@fold"
  earlier_run: "@output_dir"  # a resumed run keeps its split

network:
  _target_: monai_siamgap.training.starting_network
  untrained: "@network_def"
  device: "@torch_device"
  grades: $@cohort.grades
  finetune: "@finetune"
  bundle: "@bundle"

training_run:
  _target_: monai_siamgap.training.Run
  output_dir: "@output_dir"
  parser: $parser
  cohort: "@cohort"
  train: "@train#dataset"
  val: "@validate#dataset"
  check_crops: "@check_crops"

# Switch one off with --handlers#NAME#_disabled_ true. An overlay adds others to +train#handlers.
handlers:
  seed_epochs: {_target_: monai_siamgap.training.handlers.SeedEpochs}
  resolution: {_target_: monai_siamgap.training.handlers.ResolutionSchedule, resolutions: "@resolutions"}
  clip_gradients: {_target_: monai_siamgap.training.handlers.ClipGradients, max_norm: "@max_grad_norm"}
  learning_rate: {_target_: LrScheduleHandler, lr_scheduler: "@lr_scheduler", epoch_level: false, print_lr: false}
  stop_on_nan: {_target_: monai_siamgap.training.handlers.StopOnNaN}
  mean_loss: {_target_: monai_siamgap.training.handlers.MeanLoss}
  validation: {_target_: ValidationHandler, validator: "@validate#evaluator", interval: "@val_interval"}
  validation_metrics: {_target_: monai_siamgap.training.handlers.ValidationMetrics, validator: "@validate#evaluator"}
  progress: {_target_: monai_siamgap.training.handlers.Progress, resolutions: "@resolutions"}
  keep_best:
    _target_: monai_siamgap.training.handlers.KeepBest
    _disabled_: $not @keep_best
    validator: "@validate#evaluator"
  average:
    _target_: monai_siamgap.training.handlers.AverageWeights
    run: "@training_run"
    network: "@network"
    bundles: "@average_with"
  round_to_half: {_target_: monai_siamgap.training.handlers.RoundToHalf, _disabled_: $not @half_weights}
  calibrate:
    _target_: monai_siamgap.training.handlers.Calibrate
    _disabled_: $not @calibrate
    validator: "@validate#evaluator"
    grades: $@cohort.grades
    slip: "@slip"
  write_validation:
    _target_: monai_siamgap.training.handlers.WriteValidation
    run: "@training_run"
    validator: "@validate#evaluator"
  compare_with_start:
    _target_: monai_siamgap.training.handlers.CompareWithStart
    _disabled_: $not @finetune
    run: "@training_run"
    validator: "@validate#evaluator"
  export: {_target_: monai_siamgap.training.handlers.ExportBundle, run: "@training_run"}
  pool_folds: {_target_: monai_siamgap.training.handlers.PoolFolds, _disabled_: $not @folds, run: "@training_run"}
  mlflow:
    _target_: monai_siamgap.training.handlers.MLflowRun
    run: "@training_run"
    tracking_uri: "@tracking_uri"
    experiment_name: "@experiment_name"
    tags: "@mlflow_tags"
  checkpoint:
    _target_: monai_siamgap.training.handlers.Checkpoint
    run: "@training_run"
    parts: {network: "@network", loss: "@loss", optimizer: "@optimizer", lr_scheduler: "@lr_scheduler"}

train:
  preprocessing:  # the trained bundle grades with what validation uses: this, and its loader's transform
    _target_: Compose
    transforms:
      - {_target_: monai_siamgap.transforms.LoadCropd, keys: image}
      - {_target_: monai_siamgap.inference.crop_steps, bundle: "@bundle"}  # those of inference.yaml
  dataset:
    _target_: monai_siamgap.datasets.CropDataset
    data: $@cohort.records("train")
    transform: "@train#preprocessing"
    cache_dir: "@cache_dir"
  dataloader:
    _target_: monai_siamgap.datasets.ShuffledBatches
    dataset: "@train#dataset"
    batch_size: "@batch_size"
    device: "@torch_device"
    augmentation: "@augmentation"
    balanced: "@balanced"
    seed: "@seed"
  inferer: {_target_: monai_siamgap.inference.FastInferer, bfloat16: "@bfloat16"}
  key_metric: null
  handlers:  # each event reaches them in this order
    - "%handlers#seed_epochs"
    - "%handlers#resolution"
    - "%handlers#clip_gradients"
    - "%handlers#learning_rate"
    - "%handlers#stop_on_nan"
    - "%handlers#mean_loss"
    - "%handlers#validation"
    - "%handlers#validation_metrics"
    - "%handlers#progress"
    - "%handlers#keep_best"
    - "%handlers#average"
    - "%handlers#round_to_half"
    - "%handlers#calibrate"
    - "%handlers#write_validation"
    - "%handlers#compare_with_start"
    - "%handlers#export"
    - "%handlers#pool_folds"
    - "%handlers#mlflow"
    - "%handlers#checkpoint"
  trainer:
    _target_: SupervisedTrainer
    device: "@torch_device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    network: "@network"
    optimizer: "@optimizer"
    loss_function: "@loss"
    inferer: "@train#inferer"
    key_train_metric: "@train#key_metric"
    train_handlers: "@train#handlers"
    amp: {_target_: monai_siamgap.compute.is_cuda, device: "@torch_device"}
    decollate:
      _target_: monai_siamgap.training.needs_decollation
      parts: ["@train#handlers", "@train#key_metric"]
    optim_set_to_none: true

validate:
  preprocessing: "@train#preprocessing"
  dataset:
    _target_: monai_siamgap.datasets.CropDataset
    data: $@cohort.records("val")
    transform: "@validate#preprocessing"
    cache_dir: "@cache_dir"
  dataloader:
    _target_: monai_siamgap.datasets.Batches
    dataset: "@validate#dataset"
    batch_size: 16
    device: "@torch_device"
    transform: {_target_: monai_siamgap.transforms.CutPatchPaird, keys: image, whole_crop: $@network.whole_crop}
  handlers:
    - {_target_: monai_siamgap.training.handlers.CollectPredictions, grades: $@cohort.grades}
  inferer: {_target_: monai_siamgap.inference.FastInferer}
  postprocessing: null
  key_metric: null
  additional_metrics: null
  evaluator:
    _target_: SupervisedEvaluator
    device: "@torch_device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    inferer: "@validate#inferer"
    postprocessing: "@validate#postprocessing"
    key_val_metric: "@validate#key_metric"
    additional_metrics: "@validate#additional_metrics"
    val_handlers: "@validate#handlers"
    decollate:
      _target_: monai_siamgap.training.needs_decollation
      parts: ["@validate#handlers", "@validate#postprocessing", "@validate#key_metric", "@validate#additional_metrics"]

initialize:
  - {_target_: monai_siamgap.workflow.initialize, base_config: train.yaml}
  - $torch.manual_seed(@seed)
training: $@training_run.start(@train#trainer)
run: "@training"
finalize: []
