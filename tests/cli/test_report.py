import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

RESPONSE, PREDICTOR = "<b>λ</b>", '$x$ "&amp;'
TAGS = "html head meta title style body h1 h2 p pre figure img figcaption footer code"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "line",
    [
        f"fit --response '{RESPONSE}'",
        f"fit --response '{RESPONSE}' --by '<i>rig'",
        f"boxcox --response '{RESPONSE}' --predictors '{PREDICTOR}'",
        f"discover --response '{RESPONSE}' --max-terms 1",
        f"distribution --column '{RESPONSE}' --families gamma",
    ],
)
def test_a_report_stands_alone_and_names_stay_text(run, line):
    x = np.geomspace(1, 20, 30)
    y = 3 * x * np.random.default_rng(0).lognormal(0, 0.1, 30)
    columns = {f"{PREDICTOR} [m]": x, f"{RESPONSE} [m]": y, "<i>rig": ['"><u>', "<script>"] * 15}
    pd.DataFrame(columns).to_csv("a&b.csv", index=False)
    finding = run(f"{line} --json --report page.html -- 'a&b.csv'").json["finding"]

    page = Page("page.html")
    assert page.tags <= set(TAGS.split())
    assert finding in page.text and RESPONSE in page.text and "a&b.csv" in page.text
    assert page.links and all(link.startswith("data:image/svg+xml;base64,") for link in page.links)
    images = [ElementTree.fromstring(base64.b64decode(link.split(",")[1])) for link in page.links]
    assert any(f"{RESPONSE} [m]" in "".join(image.itertext()) for image in images)
