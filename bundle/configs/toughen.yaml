# Trains a bundle's network further on knees as other hospitals save them, as an overlay on its train.yaml.

finetune: true
epochs: 6
learning_rate: 0.0003
dropout: 0.3
balanced: false
half_weights: true

network#frozen_stages: 1
augmentation#squash: 1.6
augmentation#shrink: 2.5
augmentation#jpeg: 1.5
loss: {_target_: monai_siamgap.training.step.OrdinalLoss, pull: 0.004}
