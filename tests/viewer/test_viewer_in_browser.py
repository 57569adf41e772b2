"""Drives the viewer in headless Chromium."""

import dataclasses
import json
from itertools import combinations

import jax
import numpy as np
import pytest
from playwright.sync_api import expect

import bdr_jax
from bdr_agents import init_belief, posterior, update_belief
from eventful import eventful_episode
from fleet_samples import LONGEST, SMALL, WIDE, won
from viewed import IMAGE, SCRIPT, episode_with_a_relapse

pytestmark = pytest.mark.slow

TRUTH_ONLY = "#faults, #queue, #hidden-edges, .arc, .edge.unseen, .box.site, .box.degraded, .state"
TRUTH_ONLY += ", #traits, .lied, .buried, .lifted, .flame, .sprout, .fuse"
# Each line of text: its words, its box, and the box of what would clip it.
TEXT_BOXES = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
  const corners = (box) => [box.left, box.top, box.right, box.bottom];
  while (walker.nextNode()) {
    const node = walker.currentNode, range = document.createRange(), parent = node.parentElement;
    if (!node.data.trim() || parent.closest("script, noscript, title")) continue;
    range.selectNode(node);
    const frames = [parent.closest(".node")?.firstChild, parent.closest("svg"),
      parent.closest(".scrolls"), document.body].filter(Boolean);
    for (const box of range.getClientRects())
      found.push([node.data, corners(box), frames.map((f) => corners(f.getBoundingClientRect()))]);
  }
  return found;
}"""


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    return episode_with_a_relapse(tmp_path_factory.mktemp("viewer"))


@pytest.fixture
def page(visit, episode, tmp_path):
    bdr_jax.view(episode).save(tmp_path / "page.html")
    return visit(tmp_path / "page.html")


def go_to(page, tick):
    page.locator("#slider").fill(str(tick))


def test_buttons_keys_the_slider_and_the_timeline_all_step(page, episode):
    def at(tick):
        expect(page.locator("#clock")).to_contain_text(f"tick {tick} of")

    page.keyboard.press("ArrowLeft")
    at(0)
    assert page.locator("td.yes, td.no").count() == 0
    page.click("#next")
    expect(page.locator("#action")).to_have_text("inspect_system")
    assert page.locator("td.latest").count() == 4
    assert page.locator("#graph .bell").count() == page.locator("td.yes").count() > 0
    page.keyboard.press("ArrowRight")
    at(2)
    go_to(page, 6)
    page.click("#back")
    at(5)
    page.locator("#timeline rect.recovery").click()
    expect(page.locator("#action")).to_have_text("recover")
    page.click("#last")
    at(len(episode.actions))
    budget = int(episode.scenario.public.terms.budget)
    left = budget - episode.report["total_cost"]
    expect(page.locator("#budget")).to_have_text(f"budget {left} of {budget}")
    expect(page.locator("#verdict")).to_contain_text("Verdict: lost")
    page.click("#play")
    expect(page.locator("#verdict")).to_have_count(0)
    page.wait_for_selector("td.yes")


def test_the_switch_reveals_the_truth_and_hides_it_again(page, episode):
    go_to(page, 6)
    before = page.inner_html("body")
    assert page.locator(TRUTH_ONLY).count() == 0
    assert "mask" not in page.inner_text("body")
    page.check("#truth")
    due = episode.consequences[0]["tick"]
    expect(page.locator("#faults")).to_contain_text(f"bad release at {SCRIPT}: live")
    expect(page.locator("tbody tr", has_text="web")).to_contain_text("degraded, masked")
    expect(page.locator("#faults")).to_contain_text("broken link at web: dormant")
    expect(page.locator("#queue li")).to_have_text(
        f"due at {due}: relapse at {IMAGE}, from the change at tick 5"
    )
    expect(page.locator("#hidden-edges li")).to_have_text(f"{IMAGE} depends on {SCRIPT}")
    assert page.locator("#graph .edge.unseen").count() == 1

    def box(selector):
        return page.locator(f"#timeline {selector}").evaluate(
            "shape => [shape.getBBox().x, shape.getBBox().x + shape.getBBox().width]"
        )

    ends = [np.mean(box(selector)) for selector in ("path.change", ".failure")]
    assert box(".arc") == pytest.approx(ends, abs=0.5)
    page.keyboard.press("t")
    assert page.inner_html("body") == before
    page.click("#last")
    assert page.locator("#graph .edge.found").count() == 1


def test_the_bars_are_the_posterior(page, episode):
    env = bdr_jax.make(bdr_jax.Config().replace(**episode.environment.config))
    state, ts = env.reset(episode.scenario)
    belief = init_belief(env.config, ts.observation)
    for action in episode.actions[:2]:
        state, ts = env.step(state, action)
        belief = jax.jit(update_belief)(belief, ts.observation)
    expected = np.asarray(posterior(belief, ts.observation).live[0])
    go_to(page, 2)
    widths = page.locator(".bar > span").evaluate_all("all => all.map(each => each.style.width)")
    assert [float(w[:-1]) for w in widths] == pytest.approx(100 * expected.ravel(), abs=0.06)


def test_names_stay_text_in_the_page_and_in_a_notebook(page, visit, episode, tmp_path):
    def check(root):
        expect(root.locator("#graph .node", has_text=SCRIPT)).to_have_count(1)
        expect(root.locator("tbody th", has_text=SCRIPT)).to_have_text(SCRIPT)
        expect(root.locator("#labels")).to_have_text("agent: <b>$policy</b>")
        assert (root.locator("script").count(), root.locator("img").count()) == (2, 0)

    page.check("#truth")
    page.click("#last")
    check(page)
    cell = tmp_path / "cell.html"
    cell.write_text(bdr_jax.view(episode, tick=5, truth=True)._repr_html_(), encoding="utf-8")
    inline = visit(cell).frame_locator("iframe")
    check(inline)
    inline.locator("#next").click()
    expect(inline.locator("#happened")).to_have_text("mask")


@pytest.mark.full
def test_the_command_writes_the_page_and_marks_an_edited_episode(visit, episode, run_bdr, tmp_path):
    file = tmp_path / "episodes.jsonl"
    edited = dataclasses.replace(episode, report=episode.report | {"success": True})
    bdr_jax.write_trajectories(file, [episode, edited])
    done = run_bdr("replay", file.name, "--html", "out.html", "--json")
    assert (done.returncode, json.loads(done.stdout)["genuine"]) == (0, True)
    expect(visit(tmp_path / "out.html").locator("#edits")).to_be_hidden()

    kept = file.read_bytes()
    for out in (["out.html"], [file.name, "--overwrite"], ["no/such/folder.html"]):
        refused = run_bdr("replay", file.name, "--html", *out)
        assert (refused.returncode, refused.stderr[:6]) == (2, "error:")
    assert file.read_bytes() == kept

    done = run_bdr("replay", file.name, "--episode", "1", "--html", "out.html", "--overwrite")
    assert (done.returncode, "EDITED" in done.stdout) == (1, True)
    expect(visit(tmp_path / "out.html").locator("#edits")).to_contain_text("report.success")


@pytest.mark.full
@pytest.mark.parametrize("tier", ["easy", "hard", "very_hard", "retail_bank"])
def test_no_label_overlaps_or_is_cut_off(visit, tier, tmp_path):
    file = tmp_path / "episodes.jsonl"
    bdr_jax.sweep("script", tier, episodes=6, regret=0, verify=0, trajectories=file)
    for number, episode in enumerate(bdr_jax.read_trajectories(file)):
        tick = len(episode.actions) * (number + 1) // 6
        bdr_jax.view(episode, tick=tick, truth=True).save(tmp_path / f"{number}.html")
        assert_legible(visit(tmp_path / f"{number}.html"))


def assert_legible(page):
    texts = page.evaluate(TEXT_BOXES)
    assert len(texts) > 100
    for text, box, frames in texts:
        assert np.all(np.subtract(box, frames) * [1, 1, -1, -1] > -1), f"{text} is cut off"
    for (one, a, _), (two, b, _) in combinations(texts, 2):
        shared = [min(a[i + 2], b[i + 2]) - max(a[i], b[i]) for i in (0, 1)]
        assert min(shared) < 1.5, f"{one} overlaps {two}"


@pytest.fixture(scope="module")
def wide_page():
    return bdr_jax.view(won("wide"), tick=2)


@pytest.fixture
def wide(visit, wide_page, tmp_path):
    wide_page.save(tmp_path / "wide.html")
    return visit(tmp_path / "wide.html")


@pytest.mark.full
def test_a_wide_system_fits_the_page_at_full_size_with_no_label_overlapping(wide):
    wide.set_viewport_size({"width": 1240, "height": 1400})
    wide.check("#truth")
    wide.check("#all-rows")
    assert wide.locator("#graph .node").count() == wide.locator("tbody tr").count() == 68
    width, scale = wide.locator("#graph svg").evaluate(
        "picture => [picture.getBoundingClientRect().width, picture.getScreenCTM().a]"
    )
    assert width < 1240
    assert scale > 0.9
    wide.locator("#graph").evaluate("graph => graph.style.maxHeight = 'none'")
    assert_legible(wide)


@pytest.mark.full
def test_a_service_is_traced_by_the_last_action_a_search_or_a_click(wide):
    def listed(side):
        return set(wide.locator(f"#{side} button").evaluate_all("all => all.map(b => b.title)"))

    traced, last = wide.locator("#trace .traced"), won("wide").environment.component_names[-1]
    expect(traced).to_have_text(last)
    assert wide.locator("tbody tr").count() < 15

    wide.locator("#find").press_sequentially("auth")  # Its "t" must not show the truth.
    expect(traced).to_have_text("auth")
    dependants = {name for name, needs in WIDE.items() if "auth" in needs}
    assert (listed("needs"), listed("dependants")) == (set(WIDE["auth"]), dependants)
    assert wide.locator("#graph .edge.serves").count() == len(dependants)
    assert wide.locator(TRUTH_ONLY).count() == 0
    wide.check("#truth")
    assert listed("dependants") == dependants | {"cron"}
    expect(wide.locator("#landmarks .site")).to_have_text("auth")

    wide.locator("#graph .node", has_text="very-long").click()
    expect(traced).to_have_text(LONGEST)
    wide.keyboard.press("Escape")
    expect(traced).to_have_text(last)


@pytest.mark.full
def test_the_graph_scrolls_to_the_traced_service(wide):
    wide.set_viewport_size({"width": 700, "height": 600})
    wide.fill("#find", "cron")
    frame, box = (wide.locator(each).bounding_box() for each in ("#graph", "#graph .node.traced"))
    for start, length in (("x", "width"), ("y", "height")):
        assert 0 <= box[start] - frame[start] <= frame[length] - box[length]
    assert wide.locator("#graph").evaluate("graph => graph.scrollTop") > 0


@pytest.mark.full
def test_a_padded_system_shows_its_own_services_its_cycle_and_a_posterior(visit, tmp_path):
    bdr_jax.view(won("padded"), tick=2).save(tmp_path / "padded.html")
    page = visit(tmp_path / "padded.html")
    assert set(page.locator("#graph .node").all_text_contents()) == set(SMALL)
    assert page.locator("#graph .edge.loop").count() == 2
    assert page.locator("td.chance").count() == len(SMALL)


def test_classes_always_show_and_the_rest_of_the_mechanisms_only_with_the_truth(visit, tmp_path):
    bdr_jax.view(eventful_episode()).save(tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    for tick in (2, 20, 38):
        go_to(page, tick)
        assert page.locator(TRUTH_ONLY).count() == 0
        assert not any(
            word in page.inner_text("body") for word in ("buried", "fuse", "lies", "risky")
        )
    assert page.locator("#graph .badge").count() == 4
    expect(page.locator("tbody tr").nth(1)).to_contain_text("cache")

    def marked(mark):
        return page.locator(f"#graph .node:has({mark}) > text").all_text_contents()

    page.check("#truth")
    expect(page.locator("#traits")).to_contain_text("database: history lies")
    expect(page.locator("#changes")).to_contain_text("(mask, buried under a, spill: risky trait)")
    expect(page.locator("#faults li").last).to_contain_text("buried, a seed")
    assert page.locator("td.lied").count() == len(marked(".sprout")) == 1
    assert page.locator("#timeline .fuse").count() == 3
    assert page.locator("#timeline .arc").count() == 5
    assert_legible(page)
    go_to(page, 2)
    assert (marked(".buried"), marked(".flame"), marked(".sprout")) == (["b"], ["a", "b"], [])
    go_to(page, 20)
    assert (marked(".buried"), marked(".lifted"), marked(".flame")) == ([], ["a"], ["b"])
    expect(page.locator("#queue")).to_contain_text("relapse at a, from the lift at tick 16")
