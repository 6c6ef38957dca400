# Several devices or machines under torchrun, as the last overlay on train.yaml. batch_size is each process's own.

device: {_target_: monai_siamgap.compute.distributed.local_device}

+train#handlers:
  - {_target_: monai_siamgap.compute.distributed.DataParallel}
+initialize:
  - {_target_: monai_siamgap.compute.distributed.join, device: "@torch_device"}
+finalize:
  - $torch.distributed.destroy_process_group()
