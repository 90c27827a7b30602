"""Matching a wheel and a torch to a card, and `python -m detops`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import detops
from detops import _library
from detops.__main__ import no_card_problem
from detops._machine import Card, route, torch_problem, wheel_problem

CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


def wheel(target):
    backend = {"cp": "cpu", "sm": "cuda", "gf": "rocm"}[target[:2]]
    native, ptx = [target] * (backend != "cpu"), [target] * (backend == "cuda")
    return {"package": "detops", "target": target, "backend": backend, "architectures": native, "ptx": ptx}


@pytest.mark.parametrize(
    ("card", "native", "ptx", "expected"),
    [
        ("sm_86", ["sm_86"], [], "native"),
        ("sm_89", ["sm_80"], ["sm_80"], "native"),
        ("sm_80", ["sm_86"], ["sm_86"], None),
        ("sm_90", ["sm_52"], ["sm_52"], "ptx"),
        ("sm_90", ["sm_52"], [], None),
        ("sm_120", ["sm_100"], ["sm_100"], "ptx"),
        ("sm_90", ["sm_100"], ["sm_100"], None),
        ("gfx90a", ["gfx908", "gfx90a:xnack-"], [], "native"),
        ("gfx942", ["gfx90a"], [], None),
        ("gfx90a", ["sm_90"], ["sm_90"], None),
        ("sm_90", ["gfx90a"], [], None),
    ],
)
def test_route(card, native, ptx, expected):
    assert route(Card("a card", card), native, ptx) == expected


@pytest.mark.parametrize(
    ("target", "card", "holds", "install"),
    [
        ("sm_90", "sm_86", "sm_90 only", "sm_86"),
        ("cpu", "sm_87", "no GPU code", "sm_86"),
        ("sm_52", "gfx90a", "sm_52", "gfx90a"),
    ],
)
def test_a_wrong_wheel_is_told_what_to_install(target, card, holds, install):
    problem = wheel_problem(wheel(target), Card("Big Card", card))
    for part in (f"Big Card ({card})", holds, f"--target {install}"):
        assert part in problem
    assert wheel_problem(wheel(install), Card("Big Card", card)) is None


def test_a_torch_without_the_cards_code_is_told_which_build_has_it():
    assert "cu126" in torch_problem("2.14.1+cu130", CU130, Card("GTX 1080", "sm_61"))
    assert "cu130" in torch_problem("2.10.0+cu126", ["sm_50", "sm_90"], Card("RTX 5090", "sm_120"))
    assert "ROCm" in torch_problem("2.10.0+rocm7.0", ["gfx942"], Card("MI100", "gfx908"))
    assert torch_problem("2.14.1+cu130", CU130, Card("RTX 4090", "sm_89")) is None


def test_a_gpu_wheel_with_no_card():
    assert no_card_problem(wheel("cpu"), "cuda") is None
    assert "torch is a cpu build" in no_card_problem(wheel("sm_90"), "cpu")
    assert "torch is a cuda build" in no_card_problem(wheel("gfx90a"), "cuda")
    assert "sees no card" in no_card_problem(wheel("sm_90"), "cuda")


def test_the_first_gpu_call_checks_the_card_before_it_loads_or_launches(monkeypatch):
    monkeypatch.setattr(Card, "at", lambda index: Card("GTX 980", "sm_52"))
    monkeypatch.setattr(_library, "build_info", lambda: wheel("sm_90"))
    monkeypatch.setattr(_library, "_load_library", pytest.fail)
    with torch._subclasses.FakeTensorMode():
        boxes = torch.empty(1, 4, device="cuda:0")
    with pytest.raises(RuntimeError, match=r"GTX 980 \(sm_52\).*sm_90 only.*--target sm_52"):
        _library._load_gpu_and_call(pytest.fail, boxes)


def test_python_m_detops(tmp_path):
    info, cards = detops.build_info(), torch.cuda.device_count()
    done = subprocess.run([sys.executable, "-m", "detops"], capture_output=True, text=True, cwd=tmp_path)
    lines = [line.split() for line in done.stdout.splitlines()]
    assert ["target", info["target"]] in lines
    assert ["cpu", "ok"] in lines
    healthy = (info["backend"] == "cpu") == (cards == 0)
    assert (done.returncode, "PROBLEM" in done.stdout) == (0 if healthy else 1, not healthy), done.stdout + done.stderr


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_parity_with_fewer_vector_instructions(capability, tmp_path):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-m",
        "not gpu",
        "-p",
        "no:cacheprovider",
        Path(__file__).parents[1] / "parity",
    ]
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
