"""Opens a notebook in Chromium, on a JupyterLab of its own that listens on the loopback only."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

SERVER_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--expose-app-in-browser",
    "--ServerApp.log_level=ERROR",
    "--LabApp.log_level=ERROR",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
BROWSER_OPTIONS = [
    "--headless",
    "--no-sandbox",  # which root cannot use
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # so no CDN can help
    "--window-size=1500,1300",
]


def wait_for(condition, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.05)
    return value


class Lab:
    def __init__(self, browser):
        self.browser, self.script = browser, browser.execute_script

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        return wait_for(lambda: self.all(selector))[0]

    def text(self, selector):
        return self.script("return document.querySelector(arguments[0])?.textContent", selector)

    def command(self, name, **arguments):
        self.script("jupyterapp.commands.execute(...arguments)", name, arguments)

    def run_cell(self, index):
        self.script("jupyterapp.shell.currentWidget.content.activeCellIndex = arguments[0]", index)
        self.command("notebook:run-cell")

    def control(self, name):
        return self.find(f".fnn-playground [name={name}]")

    def slide(self, name, stops):
        self.control(name).send_keys((Keys.RIGHT if stops > 0 else Keys.LEFT) * abs(stops))


@contextmanager
def notebook(*cells):
    """A `Lab` that shows these cells, with its kernel ready."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        contents = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        contents.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(contents, folder / "check.ipynb")

        settings = folder / "lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')

        token = secrets.token_hex()
        own = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
        environment = os.environ | dict.fromkeys(own, str(folder)) | {"JUPYTER_TOKEN": token}
        command = [sys.executable, "-m", "jupyterlab", *SERVER_OPTIONS]
        server = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment))
        stack.callback(server.terminate)

        options = webdriver.ChromeOptions()
        options.binary_location = "/usr/bin/chromium"
        for option in BROWSER_OPTIONS:
            options.add_argument(option)
        service = webdriver.ChromeService("/usr/bin/chromedriver")
        lab = Lab(stack.enter_context(webdriver.Chrome(options, service)))

        record = folder / f"jpserver-{server.pid}.json"
        address = json.loads(wait_for(lambda: record.exists() and record.read_text()))["url"]
        lab.browser.get(f"{address}lab/tree/check.ipynb?token={token}")
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
        wait_for(lambda: lab.script(f"return {session}?.kernelDisplayStatus") == "idle")
        yield lab
