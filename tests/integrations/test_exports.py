import json

import onnxruntime
import pytest
import torch

from monai_siamgap import Bundle
from monai_siamgap.transforms import CutPatchPair, StandardizeCrop
from tests.support import Manual, grey

pytestmark = pytest.mark.slow


@torch.no_grad()
def test_exports_agree_with_pytorch_at_any_batch_size(phantoms, tmp_path):
    manual, network = Manual("exports.md", tmp_path), Bundle().network()
    manual.run("ckpt_export")
    onnxruntime.disable_telemetry_events()
    script, session = torch.jit.load(tmp_path / "knee.ts"), onnxruntime.InferenceSession(tmp_path / "knee.onnx")
    pairs = torch.stack([CutPatchPair()(StandardizeCrop()(grey(path))) for path in phantoms.glob("val/*/*")])
    for batch in pairs.split([1, 2, 7]):
        for logits in (script(batch), torch.from_numpy(session.run(None, {"image": batch.numpy()})[0])):
            torch.testing.assert_close(logits.softmax(1), network(batch).softmax(1), atol=0.001, rtol=0)
    (loaded,) = json.loads(manual.run("monai.bundle.load").splitlines()[-1])
    assert loaded == pytest.approx(network(torch.zeros(1, 2, 128, 128)).softmax(1)[0].tolist(), abs=0.001)
