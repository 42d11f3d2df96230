"""The manual's pages, and the code blocks in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page):
    """Return each fenced block's language and text."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def load_documented_function(page, name):
    (code,) = (code for _, code in read_code_blocks(ROOT / "docs" / page) if f"def {name}(" in code)
    namespace = {}
    exec(code, namespace)
    return namespace[name]
