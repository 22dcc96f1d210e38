"""The training loop that every network shares: schedule, best checkpoint and resuming."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.core.sections import Schedule

Losses = dict[str, Tensor]
History = list[dict[str, float]]

WARM_UP_SHARE = 0.03
MAX_VALIDATIONS = 10
RESUME_FILE = "resume.pt"


@dataclass
class Run:
    """How one stage is run, and what it leaves beside its result, such as loss histories."""

    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    resume: Path | None = None  # a folder that is kept only while the stage's inputs are the same
    progress: bool = False
    effort: float = 1.0  # multiplies the epochs of every schedule
    pace: float = 1.0  # the learning rate now, as a share of its peak
    histories: dict[str, History] = field(default_factory=dict)
    by_products: list[Callable[[Path], None]] = field(default_factory=list)  # each fills a folder

    def reseed(self) -> None:
        """Each step starts from the seed, so that it does not matter what ran before it."""
        seed_torch(self.seed, self.device)

    def autocast(self) -> torch.autocast:
        """Mixed precision on CUDA. On a CPU it slows most layers, so a network asks for it."""
        use = self.device.type == "cuda" and has_bfloat16(self.device)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=use)


def seed_torch(seed: int, device: torch.device) -> None:
    """Unlike `torch.manual_seed`, it leaves alone the generators of cards that are not used."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def choose_device(name: str, schema: Schema) -> torch.device:
    """An update on a table is hundreds of tiny calls, which on a card need not repeat."""
    if name == "cpu" or (name == "auto" and not schema.image):
        return torch.device("cpu")
    problem = _cuda_problem()
    if name == "cuda" and problem:
        raise InputError(f"device is cuda, but {problem}; use auto or cpu")
    return torch.device("cpu" if problem else "cuda")


def _cuda_problem() -> str | None:
    if not torch.cuda.is_available():
        return "torch finds no CUDA device"
    try:  # torch calls a card available even if this build has no kernels for it
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        return f"this torch cannot compute on the card ({str(error).splitlines()[0]})"
    return None


class Feeder:
    """Hands out cases as float tensors on the device, where they stay if they fit."""

    def __init__(self, schema: Schema, cases: Cases, device: torch.device) -> None:
        self.device, self.cases = device, cases
        self.labels = torch.tensor(cases.labels, device=device)
        self.views = schema.layout.views
        self._sources = torch.as_tensor(schema.layout.value_sources(), device=device)
        self._resident: Tensor | None = None
        if device.type == "cuda" and cases.values.nbytes < torch.cuda.mem_get_info()[0] / 2:
            self._resident = torch.tensor(cases.values, device=device)

    def __len__(self) -> int:
        return len(self.cases)

    def values(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        """[rows, values], each case seen in its view."""
        return self.as_stored(rows, views).float()

    def as_stored(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        """The same in their own type: pixels are quicker to move as bytes."""
        if self._resident is None:
            values = torch.from_numpy(self.cases.values[rows.cpu().numpy()]).to(self.device)
        else:
            values = self._resident[rows]
        if views is not None and self.views > 1:
            values = rearranged(values, self._sources, views)
        return values


def rearranged(values: Tensor, sources: Tensor, chosen: Tensor) -> Tensor:
    """Each of `values` [rows, values] in its `chosen` [rows] one of `sources` [orders, values]."""
    if values.is_cuda:
        return values.gather(1, sources[chosen])
    # An index for every cell would be eight times the size of the pixels.
    rows = zip(values.numpy(), chosen.tolist(), strict=True)
    orders = sources.numpy()
    return torch.from_numpy(np.stack([row.take(orders[one]) for row, one in rows]))


def numpy_random() -> np.random.Generator:
    """Seeded from torch, so that it too repeats in a resumed run."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


def shuffled_batches(count: int, size: int) -> tuple[Tensor, ...]:
    """Near-equal batches of row numbers, so that the last is never tiny."""
    return torch.randperm(count).tensor_split(math.ceil(count / size))


def train(
    name: str,
    network: nn.Module,
    schedule: Schedule,
    run: Run,
    count: int,
    epoch_losses: Callable[[int], Iterator[Losses]],
    validate: Callable[[], float] | None = None,
    optimizer: torch.optim.Optimizer | None = None,  # AdamW unless given
    may_keep_start: bool = False,  # the weights that it came with count as a checkpoint
    updates_per_check: int = 1,  # at least, where `validate` is dear
) -> None:
    """Fit `network` in place, and leave it in eval mode at its lowest `validate()`.

    `epoch_losses(cases)` yields the named losses of each batch, for an epoch that uses `cases` of
    the `count` training cases. It draws its random numbers from torch, which is seeded per epoch,
    so that a resumed run equals an undisturbed one.
    """
    epochs, updates = plan(schedule, count, run.effort)
    # Weights that a prior pulls to zero would become denormal, which CPUs multiply very slowly.
    torch.set_flush_denormal(True)
    optimizer = optimizer or torch.optim.AdamW(
        parameter_groups(network, schedule),
        schedule.learning_rate,
        weight_decay=schedule.weight_decay,
        fused=True,
    )
    resume = run.resume / f"{name}-{RESUME_FILE}" if run.resume else None
    history: History = []
    best_loss, best_weights = math.inf, None
    if resume and resume.exists():
        # Loading moves the rest. Step counters on a card would be fetched at every update.
        saved = torch.load(resume, map_location="cpu", weights_only=True)
        network.load_state_dict(saved["weights"])
        optimizer.load_state_dict(saved["optimizer"])
        history, best_loss, best_weights = saved["history"], saved["best_loss"], saved["best"]
    elif validate and may_keep_start:
        network.eval()
        with torch.no_grad():
            best_loss, best_weights = validate(), copy.deepcopy(network.state_dict())

    done = len(history)
    between_checks = math.ceil(max(epochs / MAX_VALIDATIONS, updates_per_check / updates))
    bar = tqdm(range(done, epochs), name, epochs, initial=done, disable=not run.progress)
    bar.mininterval = 2
    for epoch in bar:
        seed_torch(int(np.random.SeedSequence([run.seed, epoch]).generate_state(1)[0]), run.device)
        network.train()
        batches = islice(epoch_losses(min(count, updates * schedule.batch_size)), updates)
        paces = [_pace(epoch * updates + i, epochs * updates) for i in range(updates)]
        record = _run_epoch(network, optimizer, batches, paces, schedule.learning_rate, run)
        network.eval()
        if validate and (epochs - 1 - epoch) % between_checks == 0:
            with torch.no_grad():
                record["validation_loss"] = validate()
            if record["validation_loss"] < best_loss:
                best_loss = record["validation_loss"]
                best_weights = copy.deepcopy(network.state_dict())
        history.append(record)
        if resume:
            state = {"weights": network.state_dict(), "optimizer": optimizer.state_dict()}
            best = {"best_loss": best_loss, "best": best_weights}
            _save_whole(state | best | {"history": history}, resume)
    if best_weights is not None:
        network.load_state_dict(best_weights)
    network.eval()
    torch.set_flush_denormal(False)
    run.histories[name] = history


def plan(schedule: Schedule, count: int, effort: float = 1.0) -> tuple[int, int]:
    """Epochs, and updates in each. Large data gets shorter epochs, so as to keep checkpoints."""
    epochs, updates = schedule.epochs, math.ceil(count / schedule.batch_size)
    if epochs * updates > schedule.max_updates:
        fewest = min(epochs, MAX_VALIDATIONS, schedule.max_updates)
        epochs = max(fewest, schedule.max_updates // updates)
        updates = min(updates, schedule.max_updates // epochs)
    return math.ceil(effort * epochs), updates


def _pace(update: int, total: int) -> float:
    warm_up = min(1.0, (update + 1) / (WARM_UP_SHARE * total))
    return warm_up * (1 + math.cos(math.pi * update / total)) / 2


def _run_epoch(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Iterator[Losses],
    paces: list[float],
    peak_rate: float,
    run: Run,
) -> dict[str, float]:
    seen: dict[str, list[Tensor]] = {}
    parameters = list(network.parameters())
    for pace in paces:
        run.pace = pace
        with run.autocast():
            losses = next(batches, None)
        if losses is None:
            break
        for group in optimizer.param_groups:
            group["lr"] = peak_rate * pace * group.get("share", 1)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        for name, loss in losses.items():
            seen.setdefault(name, []).append(loss.detach())
    run.pace = 1.0
    return {name: float(torch.stack(values).mean()) for name, values in seen.items()}


def _save_whole(state: dict[str, object], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Torch emulates it elsewhere, slowly."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    can_tell = hasattr(torch.cpu, "get_capabilities")  # older releases cannot
    return can_tell and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def limit_rate(layers: nn.Module, highest: float) -> None:
    vars(layers)["highest_rate"] = highest


def parameter_groups(network: nn.Module, schedule: Schedule) -> list[dict[str, Any]]:
    """For an optimizer. Each group's `share` is that of the schedule's rate which it gets."""
    shares = dict.fromkeys(network.parameters(), 1.0)
    for layers in network.modules():
        if (highest := vars(layers).get("highest_rate", math.inf)) < schedule.learning_rate:
            shares |= dict.fromkeys(layers.parameters(), highest / schedule.learning_rate)
    return [
        {"params": [weights for weights in shares if shares[weights] == share], "share": share}
        for share in sorted(set(shares.values()), reverse=True)
    ]
