# Siamese-GAP on an ImageNet trunk, as an overlay on train.yaml: a grader, and a teacher for distill.yaml.

trunk: resnet18
pretrained: true  # the trunk's usual weights; or a Hugging Face model, or a folder with its model.safetensors

epochs: 10
learning_rate: 0.0005
balanced: false
resolutions: null
half_weights: true

network_def#trunk: "@trunk"
network_def#pretrained: "@pretrained"
