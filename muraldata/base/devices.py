"""Where networks run, and in what precision."""

import math
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import torch

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.parallel import R, T, parallel_map

Module = TypeVar("Module", bound=torch.nn.Module)

_NO_KERNELS = re.compile("no kernel image|invalid device function")  # the second is ROCm's
_gpu_lock = threading.Lock()


def parse_device(name: str | None) -> torch.device:
    """The named device, or else CUDA if there is any. This starts nothing on a GPU."""
    if not name:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", str(name)):
        raise SettingError(f"device must be cpu, cuda or cuda:N, not {name!r}.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise MuralError(f"PyTorch finds no device '{name}' on this machine. Use --device cpu.")
    return device


def _require_kernels(device: torch.device) -> None:
    """`cuda.is_available` is true even for a card that is too old or too new for this build, so a kernel is tried."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        if not _NO_KERNELS.search(str(error)):
            raise
        major, minor = torch.cuda.get_device_capability(device)
        raise MuralError(
            f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} "
            f"(compute capability {major}.{minor}). Install a build for this card, or use --device cpu."
        ) from None


def pick_device(name: str | None) -> torch.device:
    """As `parse_device`, and a GPU is checked to work."""
    device = parse_device(name)
    if device.type == "cuda":
        _require_kernels(device)
    return device


def fast_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that the device multiplies in hardware, or float32 if it has none."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def autocast(dtype: torch.dtype, device: torch.device) -> AbstractContextManager[Any]:
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)


def one_pass_at_a_time(device: torch.device) -> AbstractContextManager[Any]:
    """On a GPU one batch holds the memory, while the other threads prepare theirs."""
    return _gpu_lock if device.type == "cuda" else nullcontext()


def batches_by_shape(shapes: Sequence[tuple[int, int]], batch_pixels: int) -> list[list[int]]:
    """The indices of `shapes` in batches of one shape, each of at most `batch_pixels` or else of one item."""
    with_shape = defaultdict(list)
    for index, shape in enumerate(shapes):
        with_shape[shape].append(index)
    batches = []
    for shape, indices in with_shape.items():
        size = max(1, batch_pixels // math.prod(shape))
        batches += [indices[start : start + size] for start in range(0, len(indices), size)]
    return batches


@contextmanager
def torch_threads(jobs: int | None) -> Iterator[None]:
    """Limit PyTorch's threads for a while. None leaves them as they are."""
    before = torch.get_num_threads()
    torch.set_num_threads(jobs or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def map_on_cores(function: Callable[[T], R], items: Sequence[T], jobs: int | None) -> Iterator[R]:
    """Threads that each run PyTorch on one core.

    That is faster than sharing each small input among cores. And since PyTorch picks kernels by thread count,
    it gives the same bits whatever `jobs` is.
    """
    with torch_threads(1):
        yield from parallel_map(function, items, jobs, threads=True)


def channels_last(module: Module, device: torch.device) -> Module:
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
