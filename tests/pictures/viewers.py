"""Graphviz and Firefox, from the environment that tests/environment.yml describes."""

import functools
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from selenium.webdriver.firefox.options import Options
from selenium.webdriver.firefox.service import Service
from selenium.webdriver.firefox.webdriver import WebDriver

from tests.command import ROOT


@functools.cache
def _prefix() -> Path:
    """./run-tests names it. Under a bare pytest, the same script finds or makes it."""
    script = 'source scripts/environment.sh && install_test_tools && printf %s "$REGRAFT_VIEWERS"'
    return Path(
        os.environ.get("REGRAFT_VIEWERS") or subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True)
    )


def _environment() -> dict[str, str]:
    # Neither program can run with a sanitizer preloaded.
    return {**os.environ, "LD_PRELOAD": "", "LD_LIBRARY_PATH": str(_prefix() / "lib")}


def render(dot: str) -> ElementTree.Element:
    """Graphviz's SVG. It must have no warning."""
    command = [str(_prefix() / "bin/dot"), "-Tsvg"]
    result = subprocess.run(
        command, input=dot.encode(), capture_output=True, env=_environment(), timeout=120, check=False
    )
    assert (result.returncode, result.stderr) == (0, b"")
    return ElementTree.fromstring(result.stdout)


def open_browser() -> WebDriver:
    """Headless, and for local files only: it resolves no name and takes no proxy."""
    options = Options()
    options.binary_location = str(_prefix() / "bin/FirefoxApp/firefox")
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    options.set_preference("dom.ipc.processPrelaunch.enabled", False)
    return WebDriver(options, Service(str(_prefix() / "bin/geckodriver"), env=_environment()))
