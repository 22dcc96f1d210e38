"""The page of a real `afa serve`, in headless Chromium."""

import json
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from afa.policy import Policy, method_of
from afa.saved import load
from tests.pipeline.serving.helpers import work_through

MARKUP = "<b>ill</b>"


@pytest.fixture
def served(evaluated, tmp_path):
    policy = load(evaluated.folder / "stage2")
    schema = replace(method_of(policy).schema, label=MARKUP, classes=("no", MARKUP))
    Policy(replace(method_of(policy), schema=schema), policy.name).save(tmp_path / "policy")
    command = [sys.executable, "-m", "pipeline.cli", "serve", tmp_path / "policy", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            yield address, load(tmp_path / "policy")
        finally:
            server.send_signal(signal.SIGINT)


def press(page, button):
    page.get_by_role("button", name=button).click()
    expect(page.locator("main")).to_have_attribute("aria-busy", "false", timeout=30_000)


def enter(page, values):
    for column, value in values.items():
        control = page.locator("#fields label", has_text=column).locator("input, select")
        (control.select_option if column == "ward" else control.fill)(value or "")
    press(page, "Record" if any(values.values()) else "Cannot be had")


def test_a_case_on_the_page(served, evaluated):
    address, policy = served
    row = max(range(len(evaluated.ids)), key=lambda row: len(evaluated.trace("stage2", row)))
    chart, features = evaluated.charts[row], {f.name: f for f in method_of(policy).schema.features}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        advice, spent, error = (page.locator(f"#{name}") for name in ("advice", "spent", "error"))
        expect(advice).to_have_text("Next: age", timeout=30_000)

        while (text := advice.inner_text()).startswith("Next: "):
            enter(page, {column: chart[column] for column in features[text[6:]].columns})
            expect(error).to_be_hidden()
        trace, case = evaluated.trace("stage2", row), work_through(policy.start(), chart)
        steps = json.loads(requests[-1].response().body())["steps"]
        assert [step["feature"] for step in steps] == trace["feature"].to_list()
        expect(advice).to_have_text(f"Decision: {case.decision}")
        expect(spent).to_have_text(f"Spent {trace['spent'][-1]:.2f} of 44.80")
        expect(page.locator("#probabilities")).to_contain_text(f"{case.probabilities[MARKUP]:.1%}")
        expect(page.locator("h1")).to_have_text(f"Deciding {MARKUP}")
        assert page.locator("b").count() == 0

        press(page, "New case")
        enter(page, {"age": "old"})
        expect(error).to_contain_text("not a number")
        enter(page, {"age": None})
        expect(page.locator("#history")).to_contain_text("cannot be had")
        page.select_option("#feature", "scan")
        enter(page, {"scan": "1,5"})
        expect(spent).to_have_text("Spent 30.00 of 44.80")
        page.fill("#budget", "29.99")
        press(page, "Apply")
        expect(error).to_contain_text("over the budget")
        press(page, "Undo")
        expect(spent).to_have_text("Spent 0.00 of 44.80")
        assert not errors and all(request.url.startswith(address) for request in requests)
