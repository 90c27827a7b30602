import pytest

from opforge import machine
from opforge.engines import docker_cards
from opforge.errors import InvalidInput
from opforge.machine import Card, find_cards


@pytest.fixture
def cards(tmp_path, monkeypatch):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho '0, GPU-aa, 5.2, 535.1, GTX TITAN X'\necho '1, GPU-bb, 12.0, 535.1, RTX, Ti'\n")
    smi.chmod(0o755)
    for node, version in enumerate([0, 90010, 110000]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / f"{node}/properties").write_text(f"gfx_target_version {version}\ndrm_render_minor {127 + node}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(machine, "KFD_NODES", tmp_path)
    for name in ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return find_cards()


def test_both_vendors_are_found(cards):
    assert [card.architecture for card in cards] == ["sm_52", "sm_120", "gfx90a", "gfx1100"]
    assert cards[1] == Card("nvidia", 1, "RTX, Ti", "sm_120", "535.1", "GPU-bb")
    assert cards[3].address == "/dev/dri/renderD129"


@pytest.mark.parametrize(("visible", "expected"), [("1", ["sm_120"]), ("GPU-aa", ["sm_52"]), ("", []), ("-1", [])])
def test_a_schedulers_choice_of_cards_is_kept(cards, monkeypatch, visible, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [card.architecture for card in find_cards() if card.vendor == "nvidia"] == expected


def test_the_three_ways_to_attach_a_card(cards, tmp_path, monkeypatch):
    for node in ("nvidia0", "nvidiactl", "kfd"):
        (tmp_path / node).touch()
    monkeypatch.setattr(docker_cards, "DEVICES", tmp_path)

    def attached(card, toolkit):
        options = {"mounts": [], "environment": {}}
        docker_cards.attach(card, options, toolkit=toolkit)
        return options

    assert attached(cards[0], True)["device_requests"][0]["DeviceIDs"] == ["GPU-aa"]
    assert f"{tmp_path}/nvidiactl:{tmp_path}/nvidiactl:rw" in attached(cards[0], False)["devices"]
    assert [node.split(":")[0] for node in attached(cards[2], True)["devices"]] == [
        *(f"{tmp_path}/kfd", f"{tmp_path}/dri/renderD128")
    ]


def test_other_systems_are_refused(monkeypatch):
    monkeypatch.setattr(machine.platform, "machine", lambda: "aarch64")
    with pytest.raises(InvalidInput, match="Linux on x86-64, and this is Linux on aarch64"):
        machine.require_supported_system()
