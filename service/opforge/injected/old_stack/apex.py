"""What stands in for apex, on torch."""

import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

import torch

from old_stack.guards import Function


def loss_scalers() -> dict[str, Any]:
    """A project and its libraries share them, so they are kept in torch.amp's namespace."""
    scalers: dict[str, Any] = vars(torch.amp).setdefault("_apex_scalers", {})
    return scalers


def casting(function: Function, dtype_of: Function) -> Function:
    def is_float(value: Any) -> bool:
        return bool(torch.is_tensor(value) and value.is_floating_point())

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        tensors = [*filter(is_float, (*args, *kwargs.values()))]
        if not tensors or not torch.is_autocast_enabled(tensors[0].device.type):
            return function(*args, **kwargs)
        dtype = dtype_of([tensor.dtype for tensor in tensors])

        def cast(value: Any) -> Any:
            return value.to(dtype) if is_float(value) else value

        with torch.autocast(tensors[0].device.type, enabled=False):
            return function(*map(cast, args), **{name: cast(value) for name, value in kwargs.items()})

    return call


def in_mixed_precision(kind: Any) -> type:
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(next(self.parameters(), torch.ones(0)).device.type, torch.float16):
            result = kind.forward(self, *args, **kwargs)
        trees: Any = torch.utils._pytree
        return trees.tree_map_only(torch.Tensor, lambda x: x.float() if x.dtype == torch.float16 else x, result)

    return type(kind.__name__, (kind,), {"forward": forward})


def skip_step(optimizer: Any, *_: object) -> None:
    if vars(optimizer).pop("_apex_overflow", False):
        torch.optim.Optimizer.zero_grad(optimizer, set_to_none=True)


@contextlib.contextmanager
def scaled(loss: Any, optimizers: Any, scaler: dict[str, Any]) -> Iterator[Any]:
    def gradients() -> list[Any]:
        weights = {weight for each in optimizers for group in each.param_groups for weight in group["params"]}
        return [weight.grad for weight in weights if weight.grad is not None]

    scale = scaler["loss_scale"]
    for gradient in gradients():
        gradient.mul_(scale)
    yield loss.float() * scale
    sums = [gradient.div_(scale).sum() for gradient in gradients()]
    if not scaler["limits"]:
        return
    scaler["unskipped"] += 1
    if sums and not torch.stack([each.to(loss.device) for each in sums]).isfinite().all():
        scaler.update(loss_scale=max(scale * 0.5, scaler["limits"][0]), unskipped=0)
        for optimizer in optimizers:
            optimizer._apex_overflow = True
            if not hasattr(optimizer, "_apex_hook"):
                optimizer._apex_hook = optimizer.register_step_pre_hook(skip_step)
    elif scaler["unskipped"] == 2000:
        scaler.update(loss_scale=min(scale * 2, scaler["limits"][1]), unskipped=0)


class apex:
    """In place of apex. Mixed precision rounds differently."""

    class amp:
        @staticmethod
        def initialize(
            models: Any,
            optimizers: Any = None,
            enabled: bool = True,
            opt_level: str = "O1",
            keep_batchnorm_fp32: object = None,
            loss_scale: Any = None,
            num_losses: int = 1,
            verbosity: int = 1,
            min_loss_scale: float | None = None,
            max_loss_scale: float = 2.0**24,
        ) -> Any:
            if enabled and opt_level not in ("O0", "O1", "O2"):
                raise RuntimeError(f"torch.amp has nothing like apex's {opt_level!r}. Use O0, O1 or O2.")
            loss_scalers().clear()
            for model in (models if isinstance(models, list) else [models]) if enabled else ():
                model.float()
                if opt_level != "O0":
                    model.__class__ = in_mixed_precision(type(model))
            for number in range(num_losses if enabled and opt_level != "O0" else 0):
                is_dynamic = loss_scale in (None, "dynamic")
                scale = min(2.0**16, max_loss_scale) if is_dynamic else float(loss_scale)
                limits = (min_loss_scale or 0, max_loss_scale) if is_dynamic else None
                loss_scalers()[f"loss_scaler{number}"] = {"loss_scale": scale, "unskipped": 0, "limits": limits}
            return models if optimizers is None else (models, optimizers)

        @staticmethod
        def scale_loss(
            loss: Any, optimizers: Any, loss_id: int = 0, model: Any = None, delay_unscale: Any = False
        ) -> Any:
            scaler = loss_scalers().get(f"loss_scaler{loss_id}")
            optimizers = optimizers if isinstance(optimizers, list | tuple) else [optimizers]
            return scaled(loss, optimizers, scaler) if scaler else contextlib.nullcontext(loss)

        @staticmethod
        def float_function(function: Function) -> Function:
            return casting(function, lambda dtypes: torch.float32)

        @staticmethod
        def half_function(function: Function) -> Function:
            return casting(function, lambda dtypes: torch.float16)

        @staticmethod
        def promote_function(function: Function) -> Function:
            return casting(function, lambda dtypes: functools.reduce(torch.promote_types, dtypes))

        @staticmethod
        def state_dict() -> dict[str, Any]:
            return {name: {key: x[key] for key in ("loss_scale", "unskipped")} for name, x in loss_scalers().items()}

        @staticmethod
        def load_state_dict(state_dict: dict[str, Any]) -> None:
            for name, scaler in loss_scalers().items():
                scaler.update(state_dict.get(name, {}))

        @staticmethod
        def master_params(optimizer: Any) -> Iterator[Any]:
            return (parameter for group in optimizer.param_groups for parameter in group["params"])

        @staticmethod
        def disable_casts() -> Any:
            return torch.autocast("cuda" if torch.cuda.is_available() else "cpu", enabled=False)

        @staticmethod
        def init(enabled: bool = True, verbose: bool = False) -> Any:
            """This older call names no model, so all stays in float32."""
            return types.SimpleNamespace(scale_loss=lambda loss, optimizer: contextlib.nullcontext(loss))

    class parallel:
        @staticmethod
        def DistributedDataParallel(module: Any, message_size: Any = None, delay_allreduce: Any = False) -> Any:
            return torch.nn.parallel.DistributedDataParallel(
                module, broadcast_buffers=False, find_unused_parameters=True
            )

        @staticmethod
        def convert_syncbn_model(module: Any, process_group: Any = None) -> Any:
            convert: Function = torch.nn.SyncBatchNorm.convert_sync_batchnorm
            return convert(module, process_group)
