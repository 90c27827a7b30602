"""Meanings of optimisers and schedulers."""

import math
import sys
from typing import Any

import torch

from old_stack.guards import Function, when_imported


def watch_steps(context: Function) -> None:
    """`context` is a generator, which yields for the step."""

    def finish(optimizer: Any, *_: object) -> None:
        next(vars(optimizer).pop(f"_{__name__}_{context.__name__}", iter(())), None)

    def begin(optimizer: Any, *_: object) -> None:
        finish(optimizer)  # the last step may have raised
        if getattr(optimizer, "defaults", {}).get(context.__name__) == __name__:
            next(vars(optimizer).setdefault(f"_{__name__}_{context.__name__}", context(optimizer)))

    hooks = sys.modules["torch.optim.optimizer"]
    hooks.register_optimizer_step_pre_hook(begin)
    hooks.register_optimizer_step_post_hook(finish)


def epsilon_before_correction(optimizer: Any) -> Any:
    """Today's formula gives the old step if eps is divided by the root of the second correction."""
    groups, parts = optimizer.param_groups, []
    read: Function = torch._C.TensorBase.tolist  # it has no guard, and is several times as fast as one `stack`
    steps = {id(weight): read(state["step"]) for weight, state in optimizer.state.items() if state}
    for group in groups:
        by_step: dict[float, list[Any]] = {}
        for weight in group["params"]:
            by_step.setdefault(steps.get(id(weight), 0) + 1, []).append(weight)
        for step, weights in by_step.items():
            parts.append(group | {"params": weights, "eps": group["eps"] / math.sqrt(1 - group["betas"][1] ** step)})
    optimizer.param_groups = parts
    yield
    optimizer.param_groups = groups


def unnoticed_by_autograd(optimizer: Any) -> Any:
    weights = tuple(weight for group in optimizer.param_groups for weight in group["params"])
    with torch.autograd.grad_mode._unsafe_preserve_version_counter(weights):
        yield


def stepping(context: Function) -> Function:
    """The mark is among its defaults, as that is all that an optimiser keeps when it is copied or saved."""
    when_imported("torch", lambda _: watch_steps(context))

    def meaning(today: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        today(optimizer, *args, **kwargs)
        optimizer.defaults[context.__name__] = __name__

    return meaning


def betas_of_any_type(today: Function, *args: Any, **kwargs: Any) -> None:
    def floats(betas: Any) -> tuple[Any, ...]:
        return tuple(beta if torch.is_tensor(beta) else float(beta) for beta in betas)

    if len(args) > 3:
        args = (*args[:3], floats(args[3]), *args[4:])
    elif "betas" in kwargs:
        kwargs["betas"] = floats(kwargs["betas"])
    today(*args, **kwargs)


def source_ignored(today: Function, sampler: Any, data_source: Any = None) -> None:
    today(sampler)


def drawing_on_default_device(today: Function, *args: Any, **kwargs: Any) -> Any:
    """torch draws the order on the default device, with a generator that it makes for the CPU."""
    if (default := torch.empty(0)).is_cuda and kwargs.get("generator") is None:
        seed = int(torch.randint(2**62, (), device="cpu", dtype=torch.int64))
        kwargs["generator"] = torch.Generator(default.device).manual_seed(seed)
    return today(*args, **kwargs)


def first_step_is_epoch_zero(today: Function, scheduler: Any, optimizer: Any, last_epoch: int = -1) -> None:
    today(scheduler, optimizer, last_epoch)
    scheduler.last_epoch = last_epoch


def resumed_at_last_epoch(today: Function, scheduler: Any, optimizer: Any, last_epoch: int = -1) -> None:
    today(scheduler, optimizer, max(last_epoch - 1, -1))


def restarts_a_step_late(today: Function, scheduler: Any, *args: Any, **kwargs: Any) -> None:
    today(scheduler, *args, **kwargs)
    scheduler.T_cur -= 1


def stepped_when_resumed(today: Function, scheduler: Any) -> Any:
    scheduler._is_initial = scheduler.last_epoch == 0
    return today(scheduler)


def rate_from_epoch(today: Function, scheduler: Any) -> Any:
    return scheduler._get_closed_form_lr()


def rate_from_last_rate(today: Function, scheduler: Any) -> Any:
    is_first = (
        scheduler.last_epoch == 0 and not hasattr(scheduler, "milestones") and not hasattr(scheduler, "step_size")
    )
    return scheduler.base_lrs if is_first else scheduler.get_lr()
