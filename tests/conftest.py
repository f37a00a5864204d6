import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import sync_playwright

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
# No test meets a model hub, or depends on what its cache holds.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(__file__).with_name("no hub")))
# Fixtures that several tests share run before `own_cache`, and must not write to the home folder.
os.environ.update(OODCAST_CACHE_GB="0")


@pytest.fixture(autouse=True)
def brief_witness(monkeypatch):
    monkeypatch.setattr("oodcast.estimators.witness.scratch.STEPS", 20)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("OODCAST_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("OODCAST_CACHE_GB")


@pytest.fixture(autouse=True)
def subnormal_floats():
    """A command that runs in this process flushes them to 0, which Hypothesis refuses."""
    torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def data_root():
    if "OODCAST_DATA" not in os.environ:
        pytest.skip("OODCAST_DATA is not set")
    return Path(os.environ["OODCAST_DATA"])


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A tiny net in a folder, in place of the witnesses' pretrained ones."""
    import timm  # It must see the environment above.

    folder = tmp_path_factory.mktemp("backbone")
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return f"local-dir:{folder}"


@pytest.fixture
def page():
    """An offline Chromium page. It must log nothing, request nothing, and take no name for markup."""
    from tests.helpers import skip_without  # It imports oodcast, which must see the environment above.

    if not (browser := shutil.which("chromium")):
        skip_without("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        page, trouble = playwright.chromium.launch(executable_path=browser, args=quiet).new_page(offline=True), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: trouble.append(request.url) if request.url.startswith("http") else None)
        yield page
        assert (page.locator("b").count(), trouble) == (0, [])
