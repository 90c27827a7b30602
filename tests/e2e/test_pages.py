"""The pages, in a real browser."""

import pytest
from playwright.sync_api import expect, sync_playwright

from support import TOKEN, tiny_copy

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"


@pytest.fixture
def page(program):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()


def test_a_build_is_started_from_the_form_and_followed_to_its_wheel(site, page, tmp_path):
    folder = tiny_copy(tmp_path / "op")
    (folder / "parity/conftest.py").write_text(f"def pytest_terminal_summary():\n    print({MARKUP!r})\n")
    site.serve(catalog=folder, token=TOKEN)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(site.url)
    page.get_by_role("link", name="New build").click()
    page.get_by_label("Recipe").select_option("mine")
    page.get_by_label("cpu").check()
    page.get_by_role("button", name="Start the build").click()
    expect(page.get_by_role("alert")).to_contain_text("needs a token")
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Start the build").click()

    expect(page.locator("pre.log")).to_contain_text("== compile", timeout=600_000)
    expect(page.locator("h1")).to_contain_text("succeeded", timeout=600_000)
    expect(page.locator("pre.log")).to_contain_text(MARKUP)
    assert page.locator("pre.log *").count() == 0
    page.get_by_role("link", name="mine-1.0+cpu").click()
    expect(page.get_by_role("heading", name="Parity on the CPU")).to_contain_text("passed")
    with page.expect_download() as download:
        page.get_by_role("link", name=".whl").click()
    assert download.value.suggested_filename == "mine-1.0+cpu-cp310-abi3-manylinux_2_28_x86_64.whl"

    page.goto(f"{site.url}/?package=mine")
    page.get_by_role("button", name="Copy pip command").click()
    assert page.evaluate("navigator.clipboard.readText()").endswith("/simple/verified/cpu/ mine==1.0+cpu")
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/?package=mine", "/builds", "/builds/new", "/workers", "/docs"):
        page.goto(site.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert all(url.startswith(site.url) for url in requested)
