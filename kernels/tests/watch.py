"""Tells which operators a function ran."""

import collections

import torch


def operators_called(function):
    """Return the result, and a count of the calls to detops' and torchvision's operators.

    An operator that is dispatched again on its way to its kernel counts once.
    """
    with torch.autograd.profiler.profile() as profile:
        result = function()
    return result, collections.Counter(
        event.name
        for event in profile.function_events
        if event.name.startswith(("detops::", "torchvision::")) and not _is_inside_itself(event)
    )


def _is_inside_itself(event):
    parent = event.cpu_parent
    while parent and parent.name != event.name:
        parent = parent.cpu_parent
    return parent is not None


def unpatched_and_patched(patch, function, *operators):
    """Return both results. Under the patch, the function must run these operators of detops and no others."""
    theirs = function()
    with patch():
        ours, called = operators_called(function)
    assert {name for name in called if name.startswith("detops::")} == {f"detops::{name}" for name in operators}
    return theirs, ours
