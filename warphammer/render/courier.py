"""Brings finished frames from the GPU to host memory while the next ones are drawn."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

IN_FLIGHT = 8  # copies; this bounds the pinned memory


class Courier:
    """Every copy that was sent has arrived once the `with` block ends."""

    def __init__(self) -> None:
        self.worker = ThreadPoolExecutor(1)
        self.pending: deque[Future[None]] = deque()

    def __enter__(self) -> "Courier":
        return self

    def __exit__(self, *_: object) -> None:
        self.worker.shutdown()
        for copy in self.pending:
            copy.result()

    def send(self, target: Tensor, source: Tensor) -> None:
        if target.is_cuda or not source.is_cuda:
            target.copy_(source)
            return
        if len(self.pending) == IN_FLIGHT:
            self.pending.popleft().result()
        pinned = torch.empty(source.shape, dtype=source.dtype, pin_memory=True)
        pinned.copy_(source, non_blocking=True)
        arrived = torch.cuda.current_stream(source.device).record_event()

        @torch.inference_mode()
        def unload() -> None:
            arrived.synchronize()
            target.copy_(pinned)

        self.pending.append(self.worker.submit(unload))
