import json
import re
import shutil
import signal
import urllib.error
import urllib.request

import numpy as np
import psutil
import pytest

import inverlab

pytestmark = pytest.mark.xdist_group("ect")

MODEL = "return Bokeh.documents[0].get_model_by_name(arguments[0])"


@pytest.fixture
def browser():
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in "headless", "no-sandbox", "disable-gpu", "disable-background-networking":
        options.add_argument(f"--{flag}")
    options.add_argument("--disable-dev-shm-usage")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as chrome:
        yield chrome


def text(browser, name):
    script = f"try {{ {MODEL}.text }} catch {{ return '' }}"
    return browser.execute_script(script, name) or ""


def shown(browser):
    match = re.match(r"Frame ([\d,]+) .* frames/s · age", text(browser, "status"))
    return int(match[1].replace(",", "")) if match else 0


def test_the_page_follows_the_flow_offline_while_it_is_recorded(pipe, launch, browser, until):
    run = launch("live", pipe.workspace, "--sim", "--json", "--note", "<img src=x onerror=a()>")
    started = json.loads(run.stdout.readline())
    assert started["url"].startswith("http://127.0.0.1:")
    browser.get(started["url"])
    until(lambda: shown(browser))
    pixels = f"{MODEL}.data.image.map(image => Array.from(image))[0]"
    first, image = shown(browser), browser.execute_script(pixels, "permittivity")
    until(lambda: shown(browser) > first + 10)
    assert browser.execute_script(pixels, "permittivity") != image
    assert browser.execute_script(f"{MODEL}.data.y.length", "raw") == 120
    assert browser.execute_script(f"{MODEL}.data.y.length", "trend") > 1
    assert "Filled fraction" in text(browser, "verdict")
    assert "emulated data · &lt;img" in re.sub("<.*?>", "", text(browser, "heading"))
    loaded = browser.execute_script("return performance.getEntries().map(entry => entry.name)")
    assert all(url.startswith(started["url"]) for url in loaded if "://" in url)
    foreign = urllib.request.Request(started["url"], headers={"Host": "other.example"})
    with pytest.raises(urllib.error.HTTPError):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(foreign)
    last = shown(browser)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 0
    assert inverlab.open(started["path"]).sizes["frame"] >= last
    until(lambda: "Not live" in text(browser, "status") or "ended" in text(browser, "status"))


def test_the_page_draws_another_modality_s_curve(trained, edit, launch, browser, until):
    rig = edit(trained, {"instruments.switch.settling": "5 ms"})
    browser.get(
        json.loads(launch("live", rig.workspace, "--sim", "--json").stdout.readline())["url"]
    )
    until(lambda: shown(browser) > 1)
    assert browser.execute_script(f"{MODEL}.data.x.length", "boundary") > 100


@pytest.mark.parametrize("mishap", [signal.SIGSTOP, signal.SIGKILL])
def test_a_frozen_or_dead_page_costs_the_recording_nothing(pipe, edit, launch, mishap):
    rig = edit(pipe, {"instruments.daq.baud": 4880 * 1000})
    run = launch("live", rig.workspace, "--sim", "--json", "--frames", 2000)
    path = json.loads(run.stdout.readline())["path"]
    (page,) = (p for p in psutil.Process(run.pid).children() if "live.server" in str(p.cmdline()))
    page.send_signal(mishap)
    assert run.wait(60) == 0
    np.testing.assert_array_equal(inverlab.open(path)["lost"], np.zeros(2000))
    assert not page.is_running()
