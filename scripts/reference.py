"""python -m scripts.reference: writes docs/reference.md from the TableGen files."""

import re

from scripts import tools

PAGE = tools.ROOT / "docs" / "reference.md"
INTRODUCTION = """\
# Op and pass reference

<!-- Generated from include/heddle/*/*.td. Edit those, then run python -m scripts.reference. -->

[Mapping rules](rules.md) gives the rules that these follow. Every `target` is `"sm_80"` by default.
"""
SECTIONS = [
    ("Transform ops", "Transform/TransformOps.td", "-gen-op-doc"),
    ("Passes", "Transform/Passes.td", "-gen-pass-doc"),
    ("Ops", "IR/Heddle.td", "-gen-op-doc"),
    ("Attributes", "IR/Heddle.td", "-gen-attrdef-doc"),
]


def list_entries(source: str, generator: str) -> list[str]:
    includes = tools.LLVM_BIN.parent / "include"
    path = tools.ROOT / "include" / "heddle" / source
    text = tools.run(tools.LLVM_BIN / "mlir-tblgen", generator, "-I", includes, path).stdout
    entries = re.split(r"^(?=### )", text, flags=re.MULTILINE)[1:]
    # The generator also describes the attributes of the vector dialect, which ours includes.
    return [entry.strip() for entry in entries if "\n#vector." not in entry]


def generate() -> str:
    parts = [INTRODUCTION.strip()]
    for title, source, generator in SECTIONS:
        parts += [f"## {title}", *list_entries(source, generator)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate())
