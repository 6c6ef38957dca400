network_def:
  _target_: monai_siamgap.networks.SiameseGAPNet
  num_classes: 5
