%YAML 1.2
---
application:
  title: Knee osteoarthritis grading with monai-siamgap (research use only)
  version: 0.3.0
  inputFormats: [file]
  outputFormats: [file]

resources:
  cpu: 2
  memory: 4Gi
