# Several devices or machines under torchrun, as the last overlay on train.yaml. batch_size is each process's own.

device: {_target_: monai_siamgap.training.local_device}

+train#handlers:
  - {_target_: monai_siamgap.training.DataParallel}
+initialize:
  - {_target_: monai_siamgap.training.join, device: "@torch_device"}
+finalize:
  - $torch.distributed.destroy_process_group()
