"""Runs a captured module on the device that its tensors lie on."""

from collections import OrderedDict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from lowtide.errors import UsageError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.foreign_calls import Caller
from lowtide.torch.capture.model_source import without_model_name
from lowtide.torch.engine import Operands, Ready, Settings, free_bytes

from .player import Player
from .script import Constants, ScriptRequest, read_script, write_script
from .steps import Script, Slot

_KEPT_SCRIPTS = 4


def _without_autocast(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()


class ReplayEngine:
    def __init__(self, captured: Captured, settings: Settings, device: torch.device) -> None:
        if device.type == "mps":
            raise UsageError("lowtide sums in float64, which the mps device lacks: move the module to the CPU")
        self._captured, self._settings, self._device = captured, settings, device
        self._inputs = [*(port.name for port in captured.inputs), *captured.input_buffers]
        self._constants = Constants(device)
        self._scripts: OrderedDict[ScriptRequest, Script] = OrderedDict()  # the most recently used last
        self._unused: tuple[str, ...] = ()  # the outputs that got no gradient in the latest backward pass
        self._saved: tuple[object, Player] | None = None  # the latest forward pass, with its token

    def forward(self, call: Operands) -> tuple[list[Tensor], object]:
        self._saved = None
        player = Player(self.script_for(call))
        with torch.no_grad(), _without_autocast(self._device):
            player.play(player.script.forward, self._given(call), call.caller(self._captured))
            for name, values in player.take("statistic").items():
                call.weights[name].copy_(values.view(call.weights[name].shape))
        outputs, token = player.take("output"), object()
        self._saved = (token, player) if any(call.wanted) else None
        return [_shaped(outputs[port.name], port.shape).to(port.dtype) for port in self._captured.outputs], token

    def backward(
        self, call: Operands, token: object, output_gradients: Sequence[Tensor | None], ready: Ready | None = None
    ) -> list[Tensor | None]:
        grad_outputs = {
            port.name: gradient for port, gradient in zip(self._captured.outputs, output_gradients, strict=True)
        }
        self._unused = tuple(name for name, gradient in grad_outputs.items() if gradient is None)
        given = self._given(call)
        given |= {
            Slot("output_gradient", name): gradient for name, gradient in grad_outputs.items() if gradient is not None
        }
        with torch.no_grad(), _without_autocast(self._device):
            caller = call.caller(self._captured)
            player = self._after_forward(self.script_for(call), token, given, caller)

            def deliver(slot: Slot, tensor: Tensor) -> None:
                if ready and slot.role == "gradient" and slot.name in call.weights:
                    ready(slot.name, _shaped(tensor, call.weights[slot.name].shape))

            player.play(player.script.backward, given, caller, written=deliver if ready else None)
        found = player.take("gradient")
        tensors = zip((*self._inputs, *call.weights), (*call.inputs, *call.weights.values()), strict=True)
        return [_shaped(found[name], tensor.shape) if name in found else None for name, tensor in tensors]

    def peak_bytes(self) -> int:
        return max(script.planned_bytes for script in self._scripts.values()) - self._settings.reserved

    def host_bytes(self) -> int:
        return 0

    def free_arena(self) -> int:
        self._saved = None
        return self._constants.held_bytes()

    def close(self) -> None:
        self._saved = None
        self._scripts.clear()

    def script_for(self, call: Operands) -> Script:
        names = zip((*self._inputs, *call.weights), call.wanted, strict=True)
        gradients = tuple(name for name, wanted in names if wanted)
        request = ScriptRequest(tuple(call.weights), gradients, self._unused if gradients else ())
        if request not in self._scripts:
            if len(self._scripts) == _KEPT_SCRIPTS:
                self._scripts.popitem(last=False)
            self._scripts[request] = read_script(self._plan(request), self._constants)
        self._scripts.move_to_end(request)
        return self._scripts[request]

    def _plan(self, request: ScriptRequest) -> bytes:
        settings = replace(self._settings, budget=self._settings.budget or free_bytes(self._device))
        with without_model_name():
            return write_script(self._captured.model_source(), settings.session_options(), request)

    def _given(self, call: Operands) -> dict[Slot, Tensor]:
        named = (*zip(self._inputs, call.inputs, strict=True), *call.weights.items())
        given = {Slot("given", name): tensor for name, tensor in named}
        if self._captured.random:
            given[Slot("seed", "")] = torch.full((), call.seed, dtype=torch.int64, device=self._device)
        return given

    def _after_forward(self, script: Script, token: object, given: dict[Slot, Tensor], caller: Caller) -> Player:
        """The player that holds the token's activations: the saved one, or a new one that recomputes them."""
        saved, self._saved = self._saved, None
        if saved and saved[0] is token and saved[1].script is script:
            return saved[1]
        del saved
        player = Player(script)
        outputs = {buffer for buffer, slot in script.writes.items() if slot.role == "output"}
        player.play(script.forward, given, caller, skipped=outputs)
        return player


def _shaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """The tensor in that shape. It is detached, since autograd would not let the caller change a view in place."""
    return tensor.view(shape).detach()
