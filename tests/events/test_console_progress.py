"""The console's reading of a mission's limits, run in Chromium with no deployment."""

from importlib.resources import files

from support.browser import chromium

SOURCE = files("remit") / "gateway/console/static/pages/mission_progress.js"
LIMITS_AFTER_EACH = """async ([source, events]) => {
  const { Progress } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
  const progress = new Progress();
  return events.map((event) => (progress.onEvent({ task: "t1", ...event }), progress.limits.tokens));
}"""


async def test_a_retry_leaves_the_limits_and_its_top_up_raises_them():
    events = [
        {"type": "task_started", "limits": {"tokens": 1000, "cost": None}},
        {"type": "task_retried", "retry": 1},
        {"type": "budget_raised", "by": {"tokens": 500, "cost": 0, "steps": 0}, "question": ""},
    ]
    async with chromium() as browser:
        page = await browser.new_page()
        assert await page.evaluate(LIMITS_AFTER_EACH, [SOURCE.read_text(), events]) == [1000, 1000, 1500]
