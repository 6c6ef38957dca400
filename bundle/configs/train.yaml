# Trains the paper's network on five grades, on a schedule that suits a CPU:
#   python -m monai.bundle run training --config_file train.yaml --dataset_dir DIR

# Where
bundle_root: {_target_: monai_siamgap.workflow.bundle_root}
dataset_dir: null
output_dir: siamgap-run
cache_dir: null  # a folder on a fast disk, for a dataset beyond RAM
device: {_target_: monai_siamgap.runtime.devices.choose_device}
tracking_uri: null
experiment_name: monai-siamgap
mlflow_tags: {}

# What
grades: [0, 1, 2, 3, 4]
seed: 0
epochs: 6
batch_size: 32
finetune: false  # start from this bundle's trained network, in place of network_def
learning_rate: $0.0002 if @finetune else 0.002
weight_decay: 0.05
dropout: 0.2
balanced: true
resolutions: $None if @finetune else [48, 48, 48, 64, 64, 64, 96, 128]
bfloat16: true  # on a CPU that has it
val_interval: 1
keep_best: false
average_with: []  # other fine-tunings from the same weights
calibrate: true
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
  _target_: monai_siamgap.training.step.warm_up_and_decay
  optimizer: "@optimizer"
  steps: $@epochs * len(@train#dataloader)
  warm_up: 0.08

loss: {_target_: torch.nn.CrossEntropyLoss}

# How
bundle: {_target_: monai_siamgap.Bundle, root: "@bundle_root"}
torch_device: {_target_: monai_siamgap.runtime.devices.choose_device, name: "@device"}
cohort: {_target_: monai_siamgap.datasets.Cohort, dataset_dir: "@dataset_dir", grades: "@grades"}

network:
  _target_: monai_siamgap.training.step.starting_network
  untrained: "@network_def"
  device: "@torch_device"
  grades: $@cohort.grades
  finetune: "@finetune"
  bundle: "@bundle"

training_run:
  _target_: monai_siamgap.training.run.Run
  output_dir: "@output_dir"
  settings: {_target_: monai_siamgap.workflow.settings, learning_rate: "@learning_rate", resolutions: "@resolutions"}
  cohort: "@cohort"
  train: "@train#dataset"
  val: "@validate#dataset"

train:
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: monai_siamgap.transforms.LoadCropd, keys: image}
      - {_target_: monai_siamgap.transforms.StandardizeCropd, keys: image}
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
  inferer: {_target_: monai_siamgap.training.step.FastInferer, bfloat16: "@bfloat16"}
  handlers:  # each event reaches them in this order
    - _target_: monai_siamgap.training.handlers.Curriculum
      resolutions: "@resolutions"
      calibrate: "@calibrate"
    - _target_: LrScheduleHandler
      lr_scheduler: "@lr_scheduler"
      epoch_level: false
      print_lr: false
    - _target_: ValidationHandler
      validator: "@validate#evaluator"
      interval: "@val_interval"
    - _target_: monai_siamgap.training.handlers.Selection
      validator: "@validate#evaluator"
      keep_best: "@keep_best"
      curriculum: "@train#handlers#0"
    - _target_: monai_siamgap.training.handlers.Progress
      curriculum: "@train#handlers#0"
    - _target_: monai_siamgap.training.publishing.Publish
      run: "@training_run"
      template: "@bundle"
      validator: "@validate#evaluator"
      average_with: "@average_with"
      calibrate: "@calibrate"
      half_weights: "@half_weights"
    - _target_: monai_siamgap.training.tracking.Tracking
      run: "@training_run"
      tracking_uri: "@tracking_uri"
      experiment_name: "@experiment_name"
      tags: "@mlflow_tags"
    - _target_: monai_siamgap.training.run.Checkpoint
      run: "@training_run"
      parts:
        network: "@network"
        loss: "@loss"
        optimizer: "@optimizer"
        lr_scheduler: "@lr_scheduler"
        best: "@train#handlers#3"
  trainer:
    _target_: SupervisedTrainer
    device: "@torch_device"
    max_epochs: "@epochs"
    train_data_loader: "@train#dataloader"
    network: "@network"
    optimizer: "@optimizer"
    loss_function: "@loss"
    inferer: "@train#inferer"
    train_handlers: "@train#handlers"
    amp: {_target_: monai_siamgap.runtime.devices.is_cuda, device: "@torch_device"}
    decollate: false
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
    transform: {_target_: monai_siamgap.transforms.CutPatchPair, whole_crop: $@network.whole_crop}
  handlers:
    - {_target_: monai_siamgap.training.handlers.CollectPredictions, grades: $@cohort.grades}
  inferer: {_target_: monai_siamgap.training.step.FastInferer}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@torch_device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    inferer: "@validate#inferer"
    val_handlers: "@validate#handlers"
    decollate: false

initialize:
  - {_target_: monai_siamgap.workflow.initialize, base_config: train.yaml}
  - $torch.manual_seed(@seed)
training: $@training_run.start(@train#trainer)
run: "@training"
finalize: []
