"""MkDocs hooks that let one set of Markdown files serve both the repository and the site.

The site also gets a page for each tutorial and for the benchmarks' README, which lie outside docs/.
"""

import ast
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
LINK = re.compile(r"\[([^\]]+)\]\(([^)#:\s]+)(#[^)]*)?\)")

#: The sources outside docs/, by the names of their pages.
GUESTS = {
    "benchmarks.md": ROOT / "benchmarks/README.md",
    **{f"tutorials/{path.stem}.md": path for path in sorted(ROOT.glob("tutorials/[0-9]*.py"))},
}


def page_name(source: Path) -> str | None:
    if source.is_relative_to(DOCS):
        return str(source.relative_to(DOCS))
    return next((name for name, path in GUESTS.items() if path == source), None)


def tutorial_page(script: Path) -> str:
    """The script's docstring as prose, and then its code."""
    text = script.read_text()
    module = ast.parse(text)
    title, _, introduction = (ast.get_docstring(module) or "").partition("\n")
    code = "\n".join(text.splitlines()[module.body[0].end_lineno :]).strip()
    return (
        "---\nhide: [toc]\n---\n\n"  # leaves room for the code
        f"# {title.removesuffix('.')}\n{introduction}\n\n"
        f"```sh\npython tutorials/{script.name}\n```\n\n```python\n{code}\n```\n"
    )


def with_language_reference(markdown: str) -> str:
    """Replace each `<!-- tl: MODULE ... -->` with the names that `tl` takes from those modules."""
    package = ast.parse((ROOT / "python/despina/language/__init__.py").read_text())
    unlisted = {
        node.module.removeprefix("despina.language."): [each.name for each in node.names]
        for node in package.body
        if isinstance(node, ast.ImportFrom) and node.module and node.module.count(".") == 2
    }
    del unlisted["_semantics"]  # the extension, which gives only a constant

    def entries(marker: re.Match[str]) -> str:
        names = [name for module in marker[1].split() for name in unlisted.pop(module)]
        options = (
            "    options: {heading_level: 3, show_root_heading: true, show_root_full_path: false}"
        )
        return "\n\n".join(f"::: despina.language.{name}\n{options}" for name in names)

    markdown = re.sub(r"<!-- tl: (.*) -->", entries, markdown)
    if unlisted:
        raise PluginError(f"docs/api/language.md has no place for {', '.join(unlisted)}")
    return markdown


def on_config(config: MkDocsConfig) -> None:
    """Make a section of the menu from each heading of the index whose table links to pages."""
    config.nav = [{"Overview": "index.md"}]
    for section in (DOCS / "index.md").read_text().split("\n## ")[1:]:
        heading, *lines = section.splitlines()
        links = filter(None, (LINK.match(line.removeprefix("| ")) for line in lines))
        if pages := [{link[1]: page_name((DOCS / link[2]).resolve())} for link in links]:
            config.nav.append({heading: pages})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name, source in GUESTS.items():
        content = tutorial_page(source) if source.suffix == ".py" else source.read_text()
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point links at the guests' pages. A link to any other file of the repository becomes text."""
    name = page.file.src_uri
    folder = GUESTS.get(name, DOCS / name).parent
    if name == "api/language.md":
        markdown = with_language_reference(markdown)

    def relink(link: re.Match[str]) -> str:
        target = (folder / link[2]).resolve()
        if not target.exists():
            return link[0]  # for MkDocs to report
        if destination := page_name(target):
            return f"[{link[1]}]({os.path.relpath(destination, Path(name).parent)}{link[3] or ''})"
        return link[1]

    return LINK.sub(relink, markdown)
