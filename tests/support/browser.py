"""The console in real Chromium."""

import contextlib
import shutil

import pytest
from playwright.async_api import async_playwright

from remit.cli.admin.token import sign_in_link

from .node import node_modules

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
PLAIN_HOST = "console.test"
"""Leads to 127.0.0.1, but is no secure context for the browser, like any other host on plain HTTP."""


@contextlib.asynccontextmanager
async def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    async with async_playwright() as playwright:
        names = f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1"
        browser = await playwright.chromium.launch(executable_path=program, args=[*_QUIET, names])
        async with browser:
            yield browser


def _is_breach(note):
    """On plain HTTP, Chromium notes that it ignores the opener policy, which is no breach."""
    return "Policy" in note and "Cross-Origin-Opener-Policy header has been ignored" not in note


@contextlib.asynccontextmanager
async def console(runtime, url):
    """`await sign_in(user)` gives a page. A script's error or a breach of the security policy fails the test.

    With `runtime` and `url`, it signs in to another deployment.
    """
    faults = []

    async def sign_in(user="me", runtime=runtime, url=url, **options):
        context = await browser.new_context(**options)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", lambda note: _is_breach(note.text) and faults.append(note.text))
        context.on("request", lambda request: request.url.startswith((url, "blob:")) or faults.append(request.url))
        page = await context.new_page()
        await page.goto(await sign_in_link(runtime.deployment, user, url))
        await page.get_by_role("navigation").wait_for()
        return page

    async with chromium() as browser:
        try:
            yield sign_in
        finally:
            await browser.close()
            assert faults == [], faults


async def accessible(page):
    """Fails if axe-core finds a serious or critical fault on the page, or the page scrolls sideways."""
    await page.evaluate((node_modules() / "axe-core/axe.min.js").read_text())
    found = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })")
    serious = [each for each in found["violations"] if each["impact"] in ("serious", "critical")]
    assert [(each["id"], [node["html"][:200] for node in each["nodes"]]) for each in serious] == [], serious
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
