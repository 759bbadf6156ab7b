"""What a reader cannot make out on a report, at the width of a phone."""

from tests.console.browser import chromium

_FAULTS = """() => {
    document.querySelectorAll("details").forEach(each => each.open = true);
    const faults = [];
    for (const text of document.querySelectorAll("svg text")) {
        const size = parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a;
        const own = text.getBoundingClientRect(), plot = text.ownerSVGElement.getBoundingClientRect();
        if (size < 11) faults.push(`${size.toFixed(1)} px: ${text.textContent}`);
        if (own.left < plot.left - 1 || own.right > plot.right + 1) faults.push(`cut off: ${text.textContent}`);
    }
    for (const cell of document.querySelectorAll("td, td .span, li")) {
        if (cell.getBoundingClientRect().right > innerWidth) faults.push(`off screen: ${cell.textContent}`);
    }
    return document.querySelector("svg text") ? faults : ["there is no plot"];
}"""


def faults_on_a_phone(folder):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto((folder / "report.html").as_uri())
        return page.evaluate(_FAULTS)
