import pytest
import torch

import gwtk
from gwtk.core import GwtkError
from gwtk.network import hardware


def test_select_device_falls_back_to_cpu_when_gpu_is_unusable(monkeypatch, caplog):
    def raise_missing_kernel(*_, device):
        raise RuntimeError(f"no kernel image is available for execution on {device}")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_missing_kernel)
    monkeypatch.setattr(hardware, "_select_default_device", hardware._select_default_device.__wrapped__)
    assert hardware.select_device("auto").type == "cpu"
    assert "no kernel image" in caplog.text


def test_select_device_rejects_unavailable_device():
    with pytest.raises(GwtkError, match="'cuda:99' cannot be used"):
        hardware.select_device("cuda:99")


def test_run_succeeds_inside_torch_inference_mode(blips):
    with torch.inference_mode():
        (row,) = gwtk.run(blips.strain, blips.injections[0].gps, preset="fast", device="cpu", precision="float32").rows
    assert (row["status"], row["saliency"]) == ("subtracted", "gradcampp")
