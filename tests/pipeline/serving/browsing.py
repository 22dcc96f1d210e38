"""Serving a policy from this process, and using its page as a person does."""

import socket
import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from pipeline.serving.service import Service
from pipeline.serving.web import create_app, create_server
from tests.pipeline.serving.helpers import IDENTITY

PATIENCE = 30_000  # milliseconds


class Site:
    """One address, whose policy can be replaced as a restart would replace it."""

    address: str

    def serve(self, policy, budget=None, identity=IDENTITY):
        self._app = create_app(Service(policy, identity, budget), ["127.0.0.1"])
        return self.address

    async def __call__(self, scope, receive, send):
        await self._app(scope, receive, send)


@contextmanager
def running_site():
    site = Site()
    server = create_server(site)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield site
        finally:
            server.should_exit = True
            thread.join()


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false", timeout=PATIENCE)


def visit(page, address):
    page.goto(address)
    settled(page)


def press(page, button):
    page.get_by_role("button", name=button).click()
    settled(page)


def field(page, column, form="entry"):
    return page.locator(f'#{form} [data-column="{column}"]')


def fill(page, values, form="entry"):
    for column, value in values.items():
        control = field(page, column, form)
        is_choice = control.evaluate("control => control.tagName") == "SELECT"
        (control.select_option if is_choice else control.fill)(str(value or ""))


def enter(page, values):
    fill(page, values)
    if not any(values.values()):
        page.get_by_label("Cannot be had").check()
    press(page, "Record")


def new_case(page):
    page.get_by_role("button", name="New case").click()
    with page.expect_navigation():
        page.get_by_role("button", name="Clear it").click()
    settled(page)


def tab_to(page, target, key="Tab"):
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"{key} does not reach {target}")


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
