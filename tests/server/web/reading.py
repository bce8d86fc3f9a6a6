"""Read a page as a person does."""

import re
from html import unescape


def text_of(html):
    """The words of a piece of HTML, with single spaces between them."""
    inline = re.sub(r"</?(i|sub|code|a)\b[^>]*>", "", html)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", inline)).split())


def part(page, marker, tag="section"):
    """The HTML of the first such element whose opening tag holds `marker`."""
    return re.search(rf"<{tag} [^>]*{marker}.*?</{tag}>", page.text, re.DOTALL)[0]
