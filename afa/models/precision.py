"""Where bfloat16 is quicker than float32."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Torch emulates it elsewhere, slowly."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    can_tell = hasattr(torch.cpu, "get_capabilities")  # older releases cannot
    return can_tell and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
