"""Prefect's pages, in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from pipeline.system.processes import is_alive
from tests.flows.services import PATIENCE, until

TRAINING = (
    "classifier",
    "rank",
    "sequences",
    "stage1",
    "stage2",
    "fixed_list",
    "select",
    "evaluate",
)


@pytest.fixture
def page(study):
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=study.server.address)
        page.set_default_timeout(PATIENCE * 250)
        page.route(re.compile(f"^(?!{re.escape(study.server.address)})"), refuse)
        yield page
        browser.close()
    assert not outside


def open_deployment(page, server):
    page.goto(f"/v2/deployments/deployment/{server.deployment('train')['id']}")


def runs(server, *states):
    chosen = {
        "flow_runs": {"state": {"type": {"any_": states}}},
        "deployments": {"id": {"any_": [server.deployment("train")["id"]]}},
    }
    return [run["id"] for run in server.post("/flow_runs/filter", chosen)]


def test_a_run_from_the_form_reports_the_good_data_set_and_fails_for_the_bad(study, page):
    server, params = study.server, (study.home.root / "params.yaml").read_bytes()
    before = set(runs(server, "FAILED"))
    open_deployment(page, server)
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Custom run").click()
    form = page.get_by_role("tabpanel", name="Form")
    form.get_by_text("For this run only").wait_for()
    form.get_by_role("button", name="Add item").last.click()
    form.get_by_role("textbox").fill("datasets.gone={data: '*<b>gone|.csv', label: ill}")

    def submitted():  # 503 says that SQLite is busy, and the page does not try again
        with page.expect_response("**/create_flow_run") as answer:
            page.get_by_role("button", name="Submit").click()
        return answer.value.status != 503 and answer.value

    assert until(submitted, "the form to be taken").ok
    page.wait_for_url(lambda url: "/run?" not in url)
    page.goto("about:blank")  # an open page keeps the server busy

    (run,) = until(lambda: set(runs(server, "FAILED")) - before, "the run to fail")
    assert "*<b>gone|.csv" in server.state(run)["message"]
    tasks = server.settled_tasks(run, "track")
    assert {tasks[f"{stage}@ward_7-0"] for stage in TRAINING} == {"Cached"}  # by `afa run`
    assert {tasks[f"{stage}@gone-0"] for stage in TRAINING} == {"NotReady"}
    assert (tasks["ingest@gone-0"], tasks["track"]) == ("Failed", "Completed")
    assert max(task["run_count"] for task in server.task_runs(run)) == 1  # bad input: no retry
    assert "Traceback" not in server.log(run)
    assert "stage2 seed 0" in {logged.info.run_name for logged in study.home.runs()}
    assert (study.home.root / "params.yaml").read_bytes() == params

    (task,) = (task for task in server.task_runs(run) if task["name"] == "classifier@ward_7-0")
    page.goto(f"/v2/runs/task-run/{task['id']}")
    page.get_by_text("Stage 'classifier@ward_7-0' is cached").wait_for()
    page.goto(f"/v2/runs/flow-run/{run}")
    page.get_by_role("tab", name="Task Runs").click()
    page.get_by_role("tabpanel").get_by_text("Cached").first.wait_for()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_role("heading", name="train-results").click()
    page.get_by_role("row", name=re.compile(r"ward_7 0 auroc \w+ 0\.\d{4}")).wait_for()
    expect(page.get_by_role("row", name="gone 0 failed")).to_be_visible()
    expect(page.get_by_role("tabpanel")).to_contain_text("*<b>gone|.csv")
    link = page.get_by_role("link", name="Compare the runs in MLflow").get_attribute("href")
    assert link == study.mlflow_address and "MLflow" in server.http.get(link).text


def test_a_cron_run_retrains_on_changed_data_and_can_be_cancelled(study, page):
    server, table = study.server, study.home.root / "ward 7.csv"
    first, second = (server.start("train") for _ in range(2))  # at once, in one folder
    assert [server.finish(run)["name"] for run in (first, second)] == ["Completed"] * 2
    ran = [
        {name for name, state in server.settled_tasks(run, "track").items() if state != "Cached"}
        for run in (first, second)
    ]
    assert min(ran, key=len) == {"prepare"}
    policy = study.home.root / ".afa/runs/train/policies/ward_7/seed-0"
    last_good = policy.resolve(strict=True)

    until(lambda: not study.scheduler.running("prefect.engine"), "the runs to exit")
    idle = set(study.scheduler.family())
    original, deployment = table.read_text(), server.deployment("train")["id"]
    table.write_text(original + "1,1,1,1,yes\n")
    try:
        open_deployment(page, server)
        page.get_by_role("button", name="Schedule", exact=True).click()
        page.get_by_role("tab", name="Cron").click()
        page.get_by_role("textbox", name="Value").fill("0 3 * * *")
        page.get_by_role("dialog").get_by_role("button", name="Save").click()
        (schedule,) = until(lambda: server.deployment("train")["schedules"], "the schedule")
        page.goto("about:blank")
        run, *_ = until(lambda: runs(server, "SCHEDULED"), "the schedule's runs")
        assert "T03:00:00" in server.get(f"/flow_runs/{run}")["expected_start_time"]
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2000-01-01T00:00:00Z"}}
        server.post(f"/flow_runs/{run}/set_state", {"state": due, "force": True})  # spares the wait
        until(lambda: server.state(run)["type"] == "RUNNING", "the scheduled run")
        server.http.delete(f"/deployments/{deployment}/schedules/{schedule['id']}")
        until(lambda: study.scheduler.running("pipeline.stage classifier"), "the retraining")
        started = set(study.scheduler.family()) - idle

        page.goto(f"/v2/runs/flow-run/{run}")
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name="Cancel").click()
        page.get_by_role("alertdialog").get_by_role("button", name="Cancel Flow Run").click()
        assert server.finish(run)["type"] == "CANCELLED"
    finally:
        table.write_text(original)
    until(lambda: not any(map(is_alive, started)), "its processes to end")
    assert server.tasks(run)["ingest@ward_7-0"] == "Completed"
    assert policy.resolve(strict=True) == last_good
