"""Replays a training step as one CUDA graph, since its kernels cost more to launch than to run."""

from collections.abc import Callable

import torch
from torch import Tensor


class CudaGraphRunner:
    """Calls a function directly, or on a GPU replays its graph from the second call on.

    Every call must pass the same function and arguments of the same shapes. The function must
    update its results in place and never synchronize with the GPU.
    """

    def __init__(self) -> None:
        self._graph: torch.cuda.CUDAGraph | None = None
        self._static_arguments: list[Tensor] = []

    def run(self, function: Callable[..., None], *arguments: Tensor) -> None:
        """Execute `function(*arguments)` once."""
        if self._graph is None:
            function(*arguments)
            if arguments[0].is_cuda:
                self._capture_graph(function, arguments)
            return
        for static_argument, argument in zip(self._static_arguments, arguments, strict=True):
            static_argument.copy_(argument)
        self._graph.replay()

    def _capture_graph(self, function: Callable[..., None], arguments: tuple[Tensor, ...]) -> None:
        self._static_arguments = [argument.clone() for argument in arguments]
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            function(*self._static_arguments)
