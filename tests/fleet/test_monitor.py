import json
import subprocess
import sys
import urllib.error
import urllib.request

import numpy as np
import pytest
from scipy import stats

from edgesift import Filter
from edgesift_tools.monitor import monitor
from edgesift_tools.monitor.arms import compare
from edgesift_tools.monitor.estimates import drift, live_recall
from edgesift_tools.monitor.reading import Sums
from fleets import FAULT, drive, rows, serving, variant


def test_with_every_rejection_audited_the_interval_is_clopper_and_pearsons():
    assert live_recall(90, 10, 10, 1)[1:] == pytest.approx(stats.binomtest(90, 100).proportion_ci())


@pytest.mark.parametrize("recall", [0.8, 0.95, 0.995])
@pytest.mark.parametrize(
    ("events", "rates"), [(300, [0.2]), (20_000, [0.01]), (5000, [0.001, 0.01, 0.3]), (200, [0.01])]
)
def test_the_interval_covers_the_true_recall(recall, events, rates):
    random, rates, covered = np.random.default_rng(0), np.array(rates), 0
    for _ in range(1000):
        targets = random.poisson(events / len(rates), len(rates))
        found = random.binomial(targets, recall)
        audited = random.binomial(targets - found, rates)
        _, low, high = live_recall(found.sum(), (audited / rates).sum(), (audited / rates**2).sum(), 1 / rates.min())
        covered += low <= recall <= high
    assert covered >= 950


def arm(random, devices, recall):
    """Devices that differ widely in their traffic, their event rates and their recall."""
    sums = Sums(heaviest=10)
    for device in map(str, range(devices)):
        decisions = int(random.lognormal(9, 1))
        targets = random.binomial(decisions, random.beta(2, 40))
        found = random.binomial(targets, random.beta(20 * recall, 20 * (1 - recall)))
        audited = random.binomial(targets - found, 0.1)
        sums.found[device], sums.missed[device] = found, 10 * audited
        sums.variance += 100 * audited
        sums.forwarded[device], sums.decisions[device] = found, decisions
    return sums


def test_identical_arms_show_no_difference_and_different_ones_do():
    random = np.random.default_rng(0)
    same = [compare("m", "a", arm(random, 10, 0.95), "b", arm(random, 90, 0.95)).differs for _ in range(200)]
    assert np.mean(same) <= 0.05
    assert "recall is" in compare("m", "a", arm(random, 50, 0.97), "b", arm(random, 50, 0.8)).verdict


def test_another_event_rate_is_no_drift():
    background, targets = np.array([0.6, 0.4, 0, 0]), np.array([0, 0, 0.2, 0.8])
    assert drift(700 * background + 300 * targets, background, targets) == pytest.approx(0)
    assert drift(np.array([0, 990, 2, 8]), background, targets) > 0.3


@pytest.fixture(scope="module")
def failing(table_bundle, tmp_path_factory):
    """A store in which one filter misses half of the faults, and another does well."""
    folder, samples = tmp_path_factory.mktemp("fleet"), rows(1200, seed=1)
    gate = Filter(table_bundle)
    scores = np.array([gate.score(each) for each in samples])
    poor = variant(table_bundle, folder / "poor", threshold=float(np.median(scores[scores >= gate.threshold])) - 0.01)
    with serving(table_bundle, store=folder / "events.db", keep_samples=True) as server:
        drive(table_bundle, server.address, folder, "good", samples, audit_rate=1)
        hostile = [FAULT | {"machine": "<script>alert(1)</script>"}] * 900
        drive(folder / "poor", server.address, folder, "poor", samples + hostile, audit_rate=1)
    return folder / "events.db", gate.manifest.id, poor


def test_a_filter_that_misses_events_raises_the_alarm(failing, cli, tmp_path):
    store, good, poor = failing
    status, out, _ = cli("monitor", "--store", store, "--json", "--html", tmp_path / "page.html")
    states = {each["filter"]: each for each in json.loads(out)["filters"]}
    assert status == 3
    assert (states[good]["state"], states[poor]["state"]) == ("measured", "below")
    assert states[good]["recall"] > 0.95 > states[poor]["recall_interval"][1]
    assert states[good]["drift"] < 0.2
    columns = {each["name"]: each for each in states[good]["columns"]}
    assert columns["flow"]["empty_rate"] == pytest.approx(0.08, abs=0.03)
    assert {value for value, _ in columns["machine"]["top"]} == {"pump", "fan", "secret lathe"}
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page

    assert f"ALARM: faults {poor}" in cli("monitor", "--store", store)[1]
    assert cli("monitor", "--store", store, "--recall", 0.01)[0] == 0
    assert cli("monitor", "--store", store, "--recall", 0.01, "--silent-after", "0.001s", "--strict")[0] == 3
    assert monitor(store, silent_after=0.001).devices[0].silent == ["good", "poor"]
    assert not monitor(store, last=0.001).filters


def test_it_is_served_as_metrics_and_as_a_page(failing):
    store, _, poor = failing
    command = [sys.executable, "-c", "from edgesift_tools.cli import main; main()", "monitor", "--port", "0"]
    with subprocess.Popen([*command, "--store", store], stderr=subprocess.PIPE, text=True) as process:
        try:
            url, get = (
                process.stderr.readline().split()[-1],
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open,
            )
            metrics = get(f"{url}/metrics").read().decode()
            assert "edgesift_fleet_alarms 1.0" in metrics and f'edgesift_fleet_recall{{filter="{poor}"' in metrics
            assert poor in get(url).read().decode()
            with pytest.raises(urllib.error.HTTPError, match="421"):
                get(urllib.request.Request(url, headers={"Host": "elsewhere.example"}))
        finally:
            process.terminate()
