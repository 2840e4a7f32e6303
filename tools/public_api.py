"""Compares the public API, as rustdoc shows it, with public-api.txt. A line that goes away breaks users' programs.

Usage: cargo doc --workspace --no-deps --all-features && python tools/public_api.py [--update]
"""

import difflib
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS, SNAPSHOT = ROOT / "target/doc/ferroflow", ROOT / "crates/ferroflow/public-api.txt"
DECLARATION = re.compile(
    r'<pre class="rust item-decl">(?P<item>.*?)</pre>'
    r'|<h3 class="code-header">(?P<impl>impl.*?)</h3>'
    r'|<h4 class="code-header">(?P<member>(?:pub|type) .*?)</h4>',
    re.DOTALL,
)
# What follows these headings comes from other types or from the standard library.
INHERITED = re.compile(r'<h2 id="deref-methods.*?(?=<h2 |$)|<h2 id="blanket-implementations.*', re.DOTALL)
# The auto traits that users cannot name, or hardly lean on.
INCIDENTAL = re.compile(r"impl(<.*?>)? !?(Freeze|Unpin|UnsafeUnpin|UnwindSafe|RefUnwindSafe) for ")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*class=\"tooltip\".*?</a>", "", markup).replace("<div", " <div")
    text = re.sub(r"// .*", "", html.unescape(re.sub(r"<[^>]*>", "", markup)))
    return re.sub(r"(?<=\() |,? (?=\))", "", " ".join(text.split()))


def declarations(page: Path) -> Iterator[str]:
    path = "::".join([*page.relative_to(DOCS).parent.parts, page.stem.split(".")[1]])
    markup = INHERITED.sub("", page.read_text()).split('<h2 id="implementors"')[0]
    traits = []
    for found in DECLARATION.finditer(markup):
        text = plain(found["item"] or found["impl"] or found["member"])
        if INCIDENTAL.match(text) or re.fullmatch(r"impl \w+|type Output = Expr", text):
            continue
        if simple := re.fullmatch(rf"impl (\S+) for {page.stem.split('.')[1]}", text):
            traits.append(simple[1])
        else:
            # A macro's body is not its interface.
            yield f"{path}: {'macro' if text.startswith('macro_rules!') else text}\n"
    if traits:
        yield f"{path}: implements {' '.join(sorted(traits))}\n"


def main() -> None:
    now = sorted({line for page in DOCS.rglob("*.*.html") for line in declarations(page)})
    if sys.argv[1:] == ["--update"]:
        SNAPSHOT.write_text("".join(now))
    elif changes := list(difflib.unified_diff(SNAPSHOT.read_text().splitlines(keepends=True), now, n=0)):
        sys.exit(f"{''.join(changes)}\nThe public API has changed. If nothing is taken away, run this with --update.")


if __name__ == "__main__":
    main()
