import re

import pytest

from opforge.pipeline.explain import explain
from opforge.progress import Progress, scrub
from opforge.settings import Settings


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("a.cu:3:10: fatal error: THC/THC.h: No such file or directory", "TH or THC.*opforge doctor"),
        ("ImportError: No module named 'torch.utils.ffi'", "torch.utils.ffi.*opforge doctor"),
        ("a.cu(9): error: cannot convert 'const at::DeprecatedTypeProperties' to 'c10::ScalarType'", "scalar_type"),
        ("a.cpp:1:10: fatal error: mine.h: No such file or directory", "include_dirs"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "out of memory"),
        ("OSError: [Errno 28] No space left on device", "disk is full"),
    ],
)
def test_known_failures_are_explained_in_a_line(line, meaning):
    first, *shown = explain("Failed.", ["[1/2] g++ -c error: noise", *["chatter"] * 50, line, "the end"]).splitlines()
    assert re.search(meaning, first)
    assert shown == [f"  {line}"]


def test_an_unknown_failure_shows_the_last_lines():
    assert explain("Failed.", map(str, range(9))) == "Failed.\n  4\n  5\n  6\n  7\n  8"


def test_secrets_and_terminal_controls_leave_the_log():
    text = f"\x1b[31mhttps://me:pw@host/x opf_{'a' * 43} mine\x00"
    assert scrub(text, "mine") == "https://***@host/x *** ***"


def test_a_log_stops_at_its_limit_but_the_last_lines_still_explain_the_failure():
    written = []
    progress = Progress(Settings(log_size=1024))
    progress.write = written.append
    for number in range(1000):
        progress.log(f"line {number}")
    assert sum(map(len, written)) < 1100
    assert "OPFORGE_LOG_SIZE" in written[-1]
    assert progress.recent[-1] == "line 999"
