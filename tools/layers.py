"""Checks that dependencies point downward: between the crates, and between the modules of ferroflow-core.

Usage: python tools/layers.py

It follows every path that a source file spells out, through re-exports and glob imports, to the module that defines the
item. It does not know types, so it cannot see a call of a method whose `impl` block stands in a higher layer.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORE = ROOT / "crates/ferroflow-core/src"

# From the bottom up, without the prefix `ferroflow-`. A crate may depend only on earlier rows.
CRATES = [
    "ir formats numerics macros mpi",
    "kernels libtensorflow",
    "gpu",
    "core",
    "ops fetch stablehlo",
    "saved data numpy lite",
    "keras",
    "model",
    "ferroflow",
    "cli",
]

# From the bottom up. A module may use earlier rows and its own.
MODULES = [
    "error",
    "limits",
    "value",
    "options",
    "dispatch",
    "autodiff",
    "graph",
    "ops api",
    "ndarray",
    "module",
    "profiler",
    "compile",
    "backend",
    "runtime",
    "function",
    "session",
    "graph_def",
    "libtensorflow",
    "config",
    "internal",
]


@dataclass(frozen=True)
class Exemption:
    """Items that some files may use from a higher layer, because the types really do contain each other."""

    items: str
    users: str
    reason: str

    def covers(self, file: str, item: str) -> bool:
        return item in self.items.split() and file.startswith(tuple(self.users.split()))


EXEMPTIONS = [
    Exemption(
        items="Graph Edge",
        users="value/tensor/symbol.rs",
        reason="A symbolic tensor is a place in a graph, whose nodes hold tensors.",
    ),
    Exemption(
        items="Graph Folding",
        users="dispatch/context.rs dispatch/operation.rs dispatch/route.rs",
        reason="While tracing, dispatch appends to a graph, whose nodes hold ops.",
    ),
    Exemption(
        items="ConcreteFunction",
        users="dispatch/attr.rs dispatch/mod.rs ops/control.rs api/control/ api/custom_gradient.rs backend/",
        reason="A branch or loop is an op whose attributes are functions, which are made of ops and run on a device.",
    ),
]

ItemPath = tuple[str, ...]

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
USE = re.compile(r"\buse\s+([^;$]+);")
# An exported macro reaches `internal` from the crate that uses it, not from the file that defines it.
PATH = re.compile(r"(?<![\w:])(?!(?<=\$)crate::internal)\w+(?:::\w+)+")
DEFINITION = re.compile(r"^(?:pub\S* )?(?:fn|struct|enum|trait|type|const|static|mod) (\w+)", re.MULTILINE)
EXPORTED_MACRO = re.compile(r"#\[macro_export\]\s*macro_rules!\s*(\w+)")


def imports(tree: str, prefix: ItemPath = ()) -> Iterator[tuple[str, ItemPath]]:
    """Each name that a `use` tree brings in, or `*`, with its path."""
    head, brace, group = tree.partition("{")
    spelled, _, alias = head.partition(" as ")
    path = prefix + tuple(segment for segment in re.findall(r"[\w*]+", spelled) if segment != "self")
    if not brace:
        yield alias.strip() or path[-1], path
        return
    depth, branch = 0, ""
    for letter in group[: group.rindex("}")] + ",":
        depth += (letter == "{") - (letter == "}")
        if letter != "," or depth > 0:
            branch += letter
        elif branch.strip():
            yield from imports(branch, path)
            branch = ""


@dataclass
class Source:
    """One file, with the modules that are written inside it."""

    file: str
    code: str
    imported: dict[str, list[ItemPath]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for tree in USE.findall(self.code):
            for name, path in imports(tree):
                self.imported.setdefault(name, []).append(path)

    def paths(self) -> set[ItemPath]:
        spelled = {tuple(path.split("::")) for path in PATH.findall(USE.sub("", self.code))}
        return spelled | {path for paths in self.imported.values() for path in paths}


class Crate:
    def __init__(self, folder: Path) -> None:
        self.sources: dict[ItemPath, Source] = {}
        for path in sorted(folder.rglob("*.rs")):
            relative = path.relative_to(folder)
            module = tuple(part for part in relative.with_suffix("").parts if part not in ("mod", "lib"))
            self.sources[module] = Source(relative.as_posix(), COMMENT_OR_LITERAL.sub("", path.read_text()))
        self.macros = {name: at for at, source in self.sources.items() for name in EXPORTED_MACRO.findall(source.code)}

    def resolve(self, scope: ItemPath, path: ItemPath, seen: frozenset[ItemPath] = frozenset()) -> ItemPath | None:
        """The module that defines what `path` names inside `scope`, and then the item's name. None for other crates."""
        here = scope
        for position, segment in enumerate(path):
            if segment == "crate":
                here = ()
            elif segment == "super":
                here = here[:-1]
            elif here in self.sources:
                found = self.member(here, segment, seen, is_last=position == len(path) - 1)
                if found is None and position == 0:
                    return None
                # What no line defines was made by a macro, in this module.
                here = (*here, segment) if found is None else found
        return here

    def member(self, module: ItemPath, name: str, seen: frozenset[ItemPath], is_last: bool) -> ItemPath | None:
        source, own = self.sources[module], (*module, name)
        # A module may share its name with a function or macro, as `function` does. That is the one that ends a path.
        if own in self.sources and not (is_last and name in source.imported):
            return own
        if own in seen:
            return None
        if name != "*" and name in source.imported:
            return self.resolve(module, source.imported[name][0], seen | {own})
        if not module and name in self.macros:
            return (*self.macros[name], name)
        if name in DEFINITION.findall(source.code):
            return own
        globbed = [self.resolve(module, glob[:-1], seen | {own}) for glob in source.imported.get("*", [])]
        for origin in globbed:
            if origin in self.sources and (found := self.member(origin, name, seen | {own}, is_last)) is not None:
                return found
        # All the root's globs lead to `api`, where macros make many of the functions.
        return ("api", name) if not module else None


def rows_by_name(rows: list[str]) -> dict[str, int]:
    return {name: number for number, row in enumerate(rows) for name in row.split()}


def module_faults() -> Iterator[str]:
    core, rows = Crate(CORE), rows_by_name(MODULES)
    unused = set(EXEMPTIONS)
    for module, source in core.sources.items():
        if not module:
            continue
        if module[0] not in rows:
            yield f"{source.file}: the module {module[0]} has no layer"
            continue
        targets = {target for path in source.paths() if (target := core.resolve(module, path))}
        for target in sorted(targets):
            if rows.get(target[0], 0) > rows[module[0]]:
                exemptions = {exemption for exemption in EXEMPTIONS if exemption.covers(source.file, target[-1])}
                unused -= exemptions
                if not exemptions:
                    yield f"{source.file} uses {'::'.join(target)}"
    for exemption in unused:
        yield f"nothing needs the exemption for {exemption.items}"


def crate_faults() -> Iterator[str]:
    rows = rows_by_name(CRATES)
    for path in sorted(ROOT.glob("crates/*/Cargo.toml")):
        manifest = tomllib.loads(path.read_text())
        name = manifest["package"]["name"]
        row = rows.get(name.removeprefix("ferroflow-"))
        if row is None:
            yield f"the crate {name} has no layer"
            continue
        for table in [manifest, *manifest.get("target", {}).values()]:
            for dependency in table.get("dependencies", {}):
                if dependency.startswith("ferroflow") and rows.get(dependency.removeprefix("ferroflow-"), -1) >= row:
                    yield f"{name} depends on {dependency}"


def main() -> None:
    if faults := [*crate_faults(), *module_faults()]:
        sys.exit("\n".join(faults) + "\nDependencies must point down the layers in tools/layers.py.")


if __name__ == "__main__":
    main()
