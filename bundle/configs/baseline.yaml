# A network of the paper's Table IV in place of Siamese-GAP, as an overlay after paper.yaml: --baseline resnet18

baseline: tiulpin

network_def:
  _target_: monai_siamgap.networks.BaselineNet
  name: "@baseline"
  num_classes: $@cohort.num_classes
  dropout: "@dropout"
