"""Where bfloat16 is quicker than float32."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Torch emulates it elsewhere, slowly."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = getattr(torch.cpu, "get_capabilities", dict)()  # older releases cannot tell
    return bool(capabilities.get("avx512_bf16"))
