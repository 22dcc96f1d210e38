"""The case page, in headless Chromium."""

import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import afa
from afa.core.prices import Feature
from afa.policy import Policy, method_of
from afa.saved import load
from afa.stopping.rounds import AllAtOnce
from pipeline.serving.messages import load_identified
from tests import toy
from tests.evaluation.handmade import methods, routed
from tests.pipeline.serving.browsing import (
    PATIENCE,
    enter,
    field,
    fill,
    fits_the_width,
    new_case,
    press,
    running_site,
    settled,
    tab_to,
    visit,
)
from tests.pipeline.serving.helpers import IDENTITY, ward_policy, work_through
from tests.pipeline.serving.test_images import image_policy
from tests.test_regression import PRICES, stays

MARKUP = "<b>ill</b>"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser):
    """No test may leave a script's error, or a request to anywhere else."""
    with browser.new_context() as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors and all(url.startswith("http://127.0.0.1:") for url in requests)


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        yield site


@pytest.fixture
def served(evaluated, tmp_path):
    """A real `afa serve`, of a trained policy."""
    policy = load(evaluated.folder / "stage2")
    schema = replace(method_of(policy).schema, label=MARKUP, classes=("no", MARKUP))
    Policy(replace(method_of(policy), schema=schema), policy.name).save(tmp_path / "policy")
    command = [sys.executable, "-m", "pipeline.cli", "serve", tmp_path / "policy", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            yield address, *load_identified(tmp_path / "policy")
        finally:
            server.send_signal(signal.SIGINT)


def test_a_case_on_the_page(page, served, evaluated):
    address, policy, identity = served
    row = max(range(len(evaluated.ids)), key=lambda row: len(evaluated.trace("stage2", row)))
    chart, features = evaluated.charts[row], {f.name: f for f in method_of(policy).schema.features}
    visit(page, address)
    advice, spent, error = (page.locator(f"#{name}") for name in ("advice", "spent", "error"))
    expect(advice).to_have_text("Next: age")

    while (text := advice.inner_text()).startswith("Next: "):
        with page.expect_response("**/next") as response:
            enter(page, {column: chart[column] for column in features[text[6:]].columns})
        expect(error).to_be_hidden()
    trace, case = evaluated.trace("stage2", row), work_through(policy.start(), chart)
    steps = response.value.json()["steps"]
    assert [step["feature"] for step in steps] == trace["feature"].to_list()
    expect(advice).to_have_text(f"Decision: {case.decision}")
    expect(page.locator("#reason")).to_have_text(str(case.reason))
    expect(spent).to_have_text(f"Spent {trace['spent'][-1]:.2f} of 44.80")
    expect(page.locator("#probabilities")).to_contain_text(f"{case.probabilities[MARKUP]:.1%}")
    expect(page.locator("h1")).to_have_text(f"Deciding {MARKUP}")
    expect(page.locator("#case-record")).to_contain_text(identity.id)
    assert page.locator("b").count() == 0

    new_case(page)
    enter(page, {"age": "old"})
    expect(error).to_contain_text("not a number")
    enter(page, {"age": None})
    expect(page.locator("#history")).to_contain_text("age: cannot be had")
    if advice.inner_text() != "Next: scan":
        page.select_option("#feature", "scan")
        page.click("#choose")
    enter(page, {"scan": "1,5"})
    expect(spent).to_have_text("Spent 30.00 of 44.80")
    page.get_by_text("Change the limits").click()
    page.fill("#budget", "29.99")
    press(page, "Apply")
    expect(error).to_contain_text("over the budget")
    press(page, "Undo")
    expect(spent).to_have_text("Spent 0.00 of 44.80")
    expect(field(page, "scan")).to_have_value("1,5")


def test_known_results_and_a_round_by_keyboard_on_a_phone(page, site):
    page.set_viewport_size(PHONE)
    visit(page, site.serve(ward_policy(rounds=1)))
    keys, error, record = page.keyboard, page.locator("#error"), page.locator("#case-record")

    def submit(text=""):
        keys.type(text)
        keys.press("Enter")
        settled(page)
        assert fits_the_width(page)

    tab_to(page, page.locator("#chart summary"))
    keys.press("Enter")
    tab_to(page, page.locator("#chart").get_by_label("age (0 to 120 years)"))
    submit("500")
    expect(error).to_contain_text("500 years is impossible")
    expect(record).to_contain_text("Nothing has been entered")
    keys.press("Backspace")
    submit()
    expect(page.locator("#advice")).to_have_text("Next: route, left, right")
    expect(page.locator("#reason")).to_contain_text("for 22.20, in round 1 of at most 1")
    expect(page.locator("legend")).to_contain_text(["0.10", "10.00 + ", "10.00 + "])

    expect(field(page, "route")).to_be_focused()
    keys.type("e")
    tab_to(page, field(page, "left"))
    submit("40")
    expect(error).to_contain_text("Enter a result for right")
    expect(field(page, "right")).to_be_focused()
    keys.press("Tab")
    keys.press("Space")
    tab_to(page, page.locator("#record"))
    keys.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("40 mU/l is far from", timeout=PATIENCE)
    submit()  # a second Enter does not agree
    expect(field(page, "left")).to_be_focused()
    expect(page.locator("#spent")).to_have_text("Spent 0.00 of 40.00")
    keys.press("Enter")
    expect(page.get_by_role("dialog")).to_be_visible(timeout=PATIENCE)
    keys.press("Tab")
    submit()

    expect(page.locator("#advice")).to_contain_text("estimate: ill")
    expect(page.locator("#advice")).to_be_focused()
    expect(page.locator("#ending")).to_have_attribute("data-tone", "alert")
    expect(page.locator("#alerts")).to_contain_text("40 mU/l")
    expect(page.locator("#spent")).to_have_text("Spent 12.20 of 40.00")
    for line in ("age: 50 years", "40 mU/l (far out; confirmed)", "right: cannot be had"):
        expect(record).to_contain_text(line)
    tab_to(page, page.get_by_role("button", name="Save"))
    with page.expect_download():
        keys.press("Enter")


def test_a_round_can_be_changed_before_it_is_recorded(page, site):
    visit(page, site.serve(ward_policy(rounds=2), budget=23))
    page.get_by_text("Already in the chart").click()
    fill(page, {"age": 50, "route": "west", "smoker": "no"}, "chart-form")
    press(page, "Use these results")
    fill(page, {"right": -0.1})
    press(page, "Not ordered: left")
    page.select_option("#feature", "noise")
    press(page, "Add")
    expect(page.locator("#tests")).to_contain_text("In the chart: smoker")
    expect(page.locator("#charge")).to_contain_text("17.10")
    enter(page, {"noise": 1})
    expect(page.locator("#spent")).to_have_text("Spent 17.10 of 23.00")
    expect(page.locator("#ending")).to_contain_text("The budget ran out")
    expect(page.locator("#reason")).to_contain_text("went from 50% to 35% with right and noise")
    expect(page.locator("#reason")).to_contain_text("the threshold for ill at 20%")


def test_two_rounds_are_recorded_one_after_the_other(page, site):
    visit(page, site.serve(ward_policy(rounds=2)))
    enter(page, {"age": 50})
    press(page, "Not ordered: right")
    press(page, "Record")
    expect(page.locator("#error")).to_contain_text("route")
    enter(page, {"route": "west", "left": 0.1})
    expect(page.locator("#spent")).to_have_text("Spent 12.20 of 40.00")
    expect(page.locator("#error")).to_be_hidden()
    enter(page, {"right": "high", "noise": 1, "smoker": "no"})
    expect(page.locator("#error")).to_contain_text("'high'")
    enter(page, {"right": 0.5})
    expect(page.locator("#advice")).to_have_text("Decision: ill")
    expect(page.locator("#history tbody tr")).to_have_count(3)
    assert not re.search("null|undefined|NaN", page.inner_text("body"))
    press(page, "Undo")
    expect(field(page, "right")).to_have_value("0.5")


def test_what_is_typed_stays_until_it_is_recorded(page, site):
    visit(page, site.serve(ward_policy()))
    enter(page, {"age": 50})
    page.get_by_text("Already in the chart").click()
    fill(page, {"noise": 2}, "chart-form")
    enter(page, {"route": "west"})
    fill(page, {"right": 0.5})
    page.select_option("#feature", "left")
    press(page, "Switch")
    expect(page.locator("#aside")).to_contain_text("right 0.5")
    fill(page, {"left": 1.5})
    page.get_by_text("Change the limits").click()
    page.fill("#budget", "30")
    press(page, "Apply")
    expect(field(page, "left")).to_have_value("1.5")
    press(page, "Undo")
    press(page, "Undo")
    expect(field(page, "route")).to_have_value("west")
    press(page, "Use these results")
    press(page, "Undo")
    expect(field(page, "noise", "chart-form")).to_have_value("2")
    press(page, "Record")
    expect(field(page, "right")).to_have_value("0.5")
    press(page, "Discard")
    expect(page.locator("#aside")).to_be_hidden()
    expect(field(page, "right")).to_have_value("0.5")


def test_an_edited_round_costs_what_it_shows_and_waits_for_its_results(page, site):
    visit(page, site.serve(ward_policy(rounds=2)))
    for amount in ("2.10", "100.00", "400.00"):
        expect(page.locator("#terms")).to_contain_text(amount)
    enter(page, {"age": "50 years"})
    press(page, "Not ordered: left")  # the first to need the fee
    expect(page.locator("#charge")).to_contain_text("12.20")
    enter(page, {"route": "west", "right": "Pending"})
    expect(page.locator("#error")).to_contain_text("right is pending")
    expect(page.locator("#reason")).to_contain_text("round 1")
    enter(page, {"right": 0.1})
    expect(page.locator("#spent")).to_have_text("Spent 12.20 of 40.00")

    press(page, "Not ordered: left")
    fill(page, {"noise": 1})
    for choice, entries in (("Enter it", 2), ("It cannot be had", 3)):
        page.click("#record")
        expect(page.get_by_role("dialog")).to_contain_text("smoker")
        press(page, choice)
        expect(page.locator("#history tbody tr")).to_have_count(entries)
    page.get_by_text("Already in the chart").click()
    fill(page, {"smoker": "no"}, "chart-form")  # it has come after all
    press(page, "Use these results")
    expect(page.locator("#history")).to_contain_text("smoker: no")
    expect(page.locator("#spent")).to_have_text("Spent 17.20 of 40.00")


def test_a_case_without_results_ends_in_doubt(page, site):
    visit(page, site.serve(Policy(methods(routed(1).schema)["fixed_list"], "fixed_list")))
    while page.locator("#advice").inner_text().startswith("Next: "):
        enter(page, {})
    expect(page.locator("#ending")).to_have_attribute("data-tone", "doubt")
    expect(page.locator("#reason")).not_to_contain_text("complete")


def test_a_critical_result_stays_in_view_and_a_column_has_one_field(page, site):
    method = method_of(ward_policy(rounds=2))
    schema = replace(
        method.schema,
        columns=tuple(
            replace(c, critical_high=1) if c.name == "left" else c for c in method.schema.columns
        ),
        features=(*method.schema.features, Feature("both", ("left", "right"), 25)),
        minutes=(),
    )
    method = replace(method, schema=schema).stopping(rounds=AllAtOnce(schema, 2))
    visit(page, site.serve(Policy(method, "stage2")))
    enter(page, {"age": 50})
    fill(page, {"left": 1.5})
    page.select_option("#feature", "both")
    press(page, "Add")
    expect(field(page, "left")).to_have_value("1.5")
    expect(page.locator("#charge")).to_contain_text("at most 25.10")
    enter(page, {"route": "west", "right": -1})
    expect(page.locator("#spent")).to_contain_text("22.20")
    expect(page.locator("#alerts")).to_be_in_viewport()
    enter(page, {"noise": 1, "smoker": "no"})
    expect(page.locator("#alerts")).to_contain_text("Critical: left")
    expect(page.locator("#case-record")).to_contain_text("Critical: left")
    expect(page.locator("#ending")).to_have_attribute("data-tone", "alert")
    expect(page.locator("#advice")).not_to_contain_text("Decision")


def test_a_hung_request_shows_and_can_be_sent_again(page, site):
    visit(page, site.serve(ward_policy()))
    held = []
    page.route("**/next", lambda route: route.continue_() if held else held.append(route))
    fill(page, {"age": 50})
    page.click("#record")
    press(page, "Try again")
    expect(page.locator("#history tbody tr")).to_have_count(1)
    expect(page.locator("#waiting")).to_be_hidden()


def test_the_buttons_work_after_the_case_failed_to_load(page, site):
    page.route("**/policy", lambda route: route.abort(), times=1)
    page.route("**/next", lambda route: route.abort(), times=1)
    visit(page, site.serve(ward_policy()))
    expect(page.locator("#notice")).to_contain_text("cannot be reached")
    press(page, "Record")
    expect(page.locator("#advice")).to_have_text("Next: age")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_case_stays_in_its_tab_and_with_its_policy(page, site):
    address, advice = site.serve(ward_policy(rounds=1)), page.locator("#advice")
    visit(page, address)
    enter(page, {"age": 50})
    fill(page, {"left": 1.5})
    page.fill("#reference", "bed 4")
    page.reload()
    settled(page)
    expect(advice).to_have_text("Next: route, left, right")
    expect(field(page, "left")).to_have_value("1.5")
    expect(page.locator("#case-record")).to_contain_text("bed 4")

    visit(other := page.context.new_page(), address)
    expect(other.locator("#advice")).to_have_text("Next: age")
    other.close()
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    page.route("**/next", lambda route: route.abort(), times=1)
    enter(page, {"route": "east", "right": 1})
    expect(page.locator("#error")).to_contain_text("cannot be reached")
    new_case(page)
    expect(advice).to_have_text("Next: age")
    assert page.evaluate("sessionStorage.length") == 0 and not page.input_value("#reference")

    enter(page, {"age": 50})
    site.serve(ward_policy(), identity=IDENTITY.model_copy(update={"id": "another"}))
    enter(page, {"route": "east", "left": 1, "right": 1})
    expect(page.locator("#error")).to_contain_text("now runs another policy")
    page.reload()
    expect(page.locator("#notice")).to_contain_text("has been cleared", timeout=PATIENCE)
    expect(advice).to_have_text("Next: age")
    assert page.evaluate("sessionStorage.length") == 0


def test_the_record_prints_alone_and_is_saved_as_text(page, site, tmp_path):
    schema = replace(routed(1, classes=(False, True)).schema, label=MARKUP)
    visit(page, site.serve(Policy(methods(schema)["stage2"].stopping(level=0.9), "stage2")))
    enter(page, {"age": 50})
    expect(page.locator("#case-record")).to_contain_text("Not finished")
    enter(page, {"route": "west"})
    enter(page, {"right": 0.5})
    expect(page.locator("#advice")).to_have_text("Decision: True")
    expect(page.locator("#ending")).to_have_text("The policy asks for no more tests.")
    page.fill("#reference", reference := "</dd><script>document.title = 1</script> é病")
    with page.expect_download() as download:
        press(page, "Save")
    assert re.fullmatch(r"case-\w+\.html", download.value.suggested_filename)
    download.value.save_as(tmp_path / "record.html")

    page.emulate_media(media="print")
    assert page.locator("button:visible, input:visible, select:visible").count() == 0
    (saved := page.context.new_page()).goto((tmp_path / "record.html").as_uri())
    assert saved.locator("script, b, link").count() == 0
    for text in (page.inner_text("body"), saved.inner_text("body")):
        for part in (IDENTITY.id, reference, MARKUP, "Order right, for 12.10", "50.0% → 95.3%"):
            assert part in text


def test_an_image_is_asked_for_patch_by_patch(page, site):
    page.set_viewport_size(PHONE)
    visit(page, site.serve(policy := image_policy(1)))
    expect(page.locator("#chart")).to_be_hidden()
    expect(page.get_by_label("2 × 2 pixels, 2 from the top, 4 from the left")).to_be_visible()
    frame, patch = (page.locator(part).bounding_box() for part in (".picture", ".picture span"))
    assert (patch["x"] - frame["x"]) / frame["width"] == pytest.approx(4 / 6, abs=0.01)
    enter(page, {"r1c2": "1 2 3"})
    expect(page.locator("#error")).to_contain_text("needs 4 whole numbers")
    patches = {"r1c2": "200 90 30 4", "r0c0": "9 8 7 6", "r0c1": "1 2 3 4"}
    for name, pixels in patches.items():
        enter(page, {name: pixels})
    case = work_through(policy.start(), patches)
    expect(page.locator("#advice")).to_have_text(f"Decision: {case.decision}")
    expect(page.locator("#probabilities")).to_contain_text(f"{case.probabilities[1]:.1%}")
    assert fits_the_width(page)


def test_a_number_is_shown_with_its_interval(page, site):
    options = {"prices": PRICES, "method": "fixed_list", "params": toy.TINY, "verbose": False}
    policy, chart = afa.fit(stays(300), "days", **options), stays(1, seed=4).row(0, named=True)
    page.set_viewport_size(PHONE)
    visit(page, site.serve(policy))
    while (text := page.locator("#advice").inner_text()).startswith("Next: "):
        enter(page, {text[6:]: chart[text[6:]]})
    case = work_through(policy.start(), chart)
    assert text == f"Prediction: {case.decision:.1f}" and fits_the_width(page)
    expect(page.locator("#probabilities")).to_contain_text(
        "{:.1f} to {:.1f}".format(*case.interval)
    )
