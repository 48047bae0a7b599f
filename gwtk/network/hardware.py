"""Selects the device, the precision and the thread count for a network."""

import logging
from functools import cache
from typing import Literal

import torch
from threadpoolctl import threadpool_limits

from gwtk.core import Backbone, GwtkError
from gwtk.core.errors import format_error
from gwtk.core.protocols import get_capability
from gwtk.dsp.threads import get_core_count, is_pool_worker


def select_device(name: str) -> torch.device:
    """Return the torch device `name`. "auto" selects CUDA if torch can run a kernel on it, else the CPU."""
    if name == "auto":
        return _select_default_device()
    try:
        return _probe_device(name)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise GwtkError(
            f"The device '{name}' cannot be used ({format_error(error):.120}). Try --device cpu or --device auto."
        ) from error


@cache
def _select_default_device() -> torch.device:
    if torch.cuda.is_available():
        try:
            return _probe_device("cuda")
        except (RuntimeError, AssertionError) as error:  # for example, this torch build has no kernels for the GPU
            logging.getLogger("gwtk").warning(
                "The GPU cannot be used (%.120s). Falling back to the CPU.", format_error(error)
            )
    return torch.device("cpu")


def _probe_device(name: str) -> torch.device:
    """Return the device `name` after running a kernel on it, which raises if the device is unusable."""
    doubled = 2 * torch.ones(1, device=name)
    doubled.cpu()
    return doubled.device


def limit_torch_threads() -> None:
    """Limit torch to a pool worker's core count. OpenMP's limit is used because, unlike torch's, it is per thread."""
    if is_pool_worker() and torch.get_num_threads() > get_core_count():
        threadpool_limits(get_core_count(), "openmp")


def select_dtype(
    precision: Literal["auto", "float32", "bfloat16"], device: torch.device, backbone: Backbone
) -> torch.dtype:
    """Return the dtype for `precision`. "auto" is bfloat16 only if it is native: emulation is slower than float32."""
    if precision != "auto" or get_capability(backbone, "needs_float32"):
        return torch.bfloat16 if precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        has_native_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_native_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_native_bfloat16 else torch.float32
