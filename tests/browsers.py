"""Chromium and Firefox behind one small face, with a viewport of any size."""

import base64
import subprocess
from contextlib import contextmanager

PAPER_CM = (21.0, 29.7)


class Browser:
    def text(self, selector):
        return self.js(f"document.querySelector({selector!r})?.innerText ?? ''")

    def box(self, selector):
        return self.js(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def printed(self, pdftotext):
        """The text of each page of A4."""
        command = [pdftotext, "-layout", "-", "-"]
        done = subprocess.run(command, input=self.pdf(), capture_output=True, check=True)
        return done.stdout.decode().split("\f")[:-1]


class Chromium(Browser):
    def __init__(self, page):
        self.page, self.js = page, page.evaluate

    def open(self, url, width=1280, height=800):
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.goto("about:blank")
        self.page.goto(url)

    def click(self, selector):
        self.page.locator(selector).first.click()

    def pdf(self):
        return self.page.pdf(format="A4")


class Firefox(Browser):
    def __init__(self, driver):
        self.driver = driver

    def js(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def open(self, url, width=1280, height=800):
        window, size = self.driver.current_window_handle, {"width": width, "height": height}
        self.driver.get("about:blank")
        self.driver.browsing_context.set_viewport(context=window, viewport=size)
        self.driver.get(url)

    def click(self, selector):
        self.js(f"document.querySelector({selector!r}).scrollIntoView({{block: 'center'}})")
        self.driver.find_element("css selector", selector).click()

    def pdf(self):
        from selenium.webdriver.common.print_page_options import PrintOptions

        options = PrintOptions()
        options.page_width, options.page_height = PAPER_CM
        options.shrink_to_fit = False
        return base64.b64decode(self.driver.print_page(options))


@contextmanager
def chromium(program):
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        page = browser.new_page()
        page.set_default_timeout(120_000)
        yield Chromium(page)
        browser.close()


@contextmanager
def firefox(program):
    """Playwright drives only its own build of Firefox, so the system's goes through WebDriver."""
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program("firefox-esr"), True
    options.add_argument("--headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield Firefox(driver)
