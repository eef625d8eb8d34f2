"""Test the layout and the escaping of the page in Chromium."""

import pytest

from sigsift.message import Dropped, Target
from sigsift.report.page import SelectionPage
from testing.report_fleets import MARKUP_NAMES, VALIDATION, make_page, make_pipeline, make_selection

PHONE_WIDTH_PIXELS = 360
ESCAPED_THIRD_NAME = "' id=forged onfocus='alert(3)' autofocus &lt; \\u202e\\x00\\n"


def fits_viewport(tab):
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def get_centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("kind", ["number", "health", "coverage"])
def test_names_with_markup_are_shown_as_text_and_fit_a_phone(kind, serve_page, open_tab):
    pipeline = make_pipeline(kind, MARKUP_NAMES)
    text = " ".join(MARKUP_NAMES)
    fields = {"warnings": [text], "removed": list(MARKUP_NAMES), "context": list(MARKUP_NAMES)}
    if kind == "number":
        fields |= {"target": Target(kind=kind, name=text), "validation": VALIDATION}
    page = SelectionPage()
    page.update(pipeline, make_selection(pipeline, **fields), text)
    url = serve_page(page, stream=text, problem=text, rejected_by_reason={text: 1})

    tab = open_tab(url, width=PHONE_WIDTH_PIXELS)

    assert tab.locator("#forged, script, img").count() == 0
    shown = tab.locator("#selected .name, #dropped li > .name").all_text_contents()
    assert sorted(shown) == sorted([*MARKUP_NAMES[:2], ESCAPED_THIRD_NAME, *MARKUP_NAMES[3:]])
    assert tab.title().startswith(MARKUP_NAMES[0])
    assert tab.locator("#status").is_visible()
    assert fits_viewport(tab)


def test_content_security_policy_blocks_a_script_in_a_saved_file(browser, tmp_path):
    html = make_page(make_pipeline("number")).render_html()
    path = tmp_path / "out.html"
    path.write_text(html + "<script>document.title = 'ran'</script>")
    with browser.new_page() as tab:
        tab.goto(path.as_uri())
        assert tab.title() == "sigsift"


def test_skill_points_align_with_their_axis_labels(serve_page, open_tab):
    validation = VALIDATION.model_copy(update={"curve": [0.4, 0.8], "random": -0.2})
    tab = open_tab(serve_page(make_page(make_pipeline("number"), validation=validation)))
    random, first, second = tab.locator("#skill circle").all()
    for point, k, skill in ((first, "1", "0.4"), (second, "2", "0.8"), (random, "2", "-0.2")):
        expected_x, _ = get_centre(tab.locator(f"#skill text:text-is('{k}')").last)
        _, expected_y = get_centre(tab.locator(f"#skill text:text-is('{skill}')"))
        assert get_centre(point) == pytest.approx((expected_x, expected_y), abs=2)


def test_background_follows_the_colour_scheme(serve_page, open_tab):
    tab = open_tab(serve_page(make_page(make_pipeline("number"))))

    def get_brightness(scheme):
        tab.emulate_media(color_scheme=scheme)
        return tab.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    assert get_brightness("dark") < 50
    assert get_brightness("light") > 200


def test_four_rankings_of_long_names_use_one_line_per_name(serve_page, open_tab):
    rankings = dict.fromkeys(("mrmr", "cmim", "nfs", "agnos"), ["ENGINE.fuel_rail_pressure"] * 2)
    tab = open_tab(serve_page(make_page(make_pipeline("number"), rankings=rankings)))
    assert tab.locator("#rankings th b").all_inner_texts() == ["mRMR", "CMIM", "NFS", "AgnoS"]
    assert tab.locator("#rankings .name").first.bounding_box()["height"] < 24


def test_headings_of_four_narrow_rankings_do_not_overlap(serve_page, open_tab):
    rankings = dict.fromkeys(("mrmr", "cmim", "nfs", "agnos"), ["up", "down"] * 4)
    page = make_page(make_pipeline("number"), rankings=rankings)
    tab = open_tab(serve_page(page), width=PHONE_WIDTH_PIXELS)
    headings = tab.locator("#rankings th").all()
    assert len(headings) == 4
    for heading in headings:
        assert heading.evaluate("cell => cell.scrollWidth <= cell.clientWidth")


def test_two_thousand_dropped_signals_are_collapsed_and_all_listed(serve_page, open_tab):
    dropped = [Dropped(name=f"ECU.CHANNEL_{n}", reason="noise") for n in range(1998)]
    tab = open_tab(
        serve_page(make_page(make_pipeline("number"), dropped=dropped)), width=PHONE_WIDTH_PIXELS
    )
    assert "2 of 2,000 signals" in tab.inner_text("h1")
    assert tab.evaluate("document.body.scrollHeight") < 4000
    last_item = tab.locator("#noise li").last
    assert not last_item.is_visible()
    tab.click("#noise summary")
    assert last_item.is_visible()
    assert last_item.inner_text() == "ECU.CHANNEL_1997"
    assert tab.locator("#noise li").count() == 1998
    assert fits_viewport(tab)
