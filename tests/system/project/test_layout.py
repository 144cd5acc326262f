"""`make lint` holds the code to the table of folders in docs/internals/architecture.md."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
ARCHITECTURE = (ROOT / "docs/internals/architecture.md").read_text()


def check(tree, source, include, architecture=ARCHITECTURE):
    """The complaint about one file with one include, in a tree that has a.h in every folder."""
    rows = re.findall(r"^\| `(\S+)/`", ARCHITECTURE, re.MULTILINE)
    for folder in "docs/internals", Path(source).parent, *rows:
        (tree / folder).mkdir(parents=True, exist_ok=True)
        (tree / folder / "a.h").touch()
    (tree / "docs/internals/architecture.md").write_text(architecture)
    (tree / source).write_text(f"#include {include}\n")
    result = subprocess.run([ROOT / "scripts/check-layout", source], cwd=tree, capture_output=True, text=True)
    assert result.returncode == bool(result.stderr)
    return result.stderr


@pytest.mark.parametrize("source, include", [
    ("daemon/server/a.c", '"daemon/recorder/a.h"'),
    ("daemon/native/elf/a.c", '"daemon/native/a.h"'),
    ("cli/format/a.c", '"proto/a.h"'),
    ("tests/unit/a.c", '"cli/a.h"'),
    ("base/a.c", "<stdio.h>"),
])
def test_a_folder_may_include_those_above_it(tmp_path, source, include):
    assert check(tmp_path, source, include) == ""


@pytest.mark.parametrize("source, include, complaint", [
    ("daemon/recorder/a.c", '"daemon/server/a.h"', "daemon/recorder/ may not include daemon/server/a.h"),
    ("daemon/server/a.c", '"daemon/a.h"', "may not include"),
    ("cli/a.c", '"daemon/process/a.h"', "may not include"),
    ("base/a.c", "<proto/a.h>", "may not include"),
    ("base/a.c", '"base/../proto/a.h"', "may not include"),
    ("base/a.c", '"../proto/a.h"', "from the root"),
    ("daemon/new/a.c", '"base/a.h"', "give its folder a row"),
    ("new/a.c", '"base/a.h"', "give its folder a row"),
])
def test_a_violation_is_caught(tmp_path, source, include, complaint):
    assert complaint in check(tmp_path, source, include)


def test_the_order_is_the_documents(tmp_path):
    swapped = re.sub(r"(\| `base/` \|.*\n)(\| `proto/` \|.*\n)", r"\2\1", ARCHITECTURE)
    assert check(tmp_path, "base/a.c", '"proto/a.h"', swapped) == ""
    assert "may not include" in check(tmp_path, "proto/a.c", '"base/a.h"', swapped)
    assert "no table" in check(tmp_path, "base/a.c", "<stdio.h>", "# Architecture\n")


def check_files(tree, files):
    check(tree, "base/a.c", "<stdio.h>")
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    return subprocess.run([ROOT / "scripts/check-layout", *files], cwd=tree, capture_output=True,
                          text=True).stderr


def test_a_circle_of_modules_is_caught(tmp_path):
    files = {"base/x.h": "", "base/x.c": '#include "base/x.h"\n#include "base/y.h"', "base/y.h": ""}
    assert check_files(tmp_path, files) == ""
    assert "in a circle" in check_files(tmp_path, files | {"base/y.c": '#include "base/x.h"'})


@pytest.mark.parametrize("text", ["values[REGISTER_BP]", "/* saved RBP */", "UWOP_PUSH_NONVOL", "int opcode;",
                                  '#include "daemon/arch/x86_64/a.h"'])
def test_only_arch_names_a_register_or_an_opcode(tmp_path, text):
    assert "belongs to one CPU" in check_files(tmp_path, {"daemon/unwind/x.c": text})
    assert check_files(tmp_path, {"daemon/arch/x86_64/x.c": text, "daemon/unwind/x.c": "REGISTER_SP"}) == ""


def test_a_websocket_frame_may_have_an_opcode(tmp_path):
    assert check_files(tmp_path, {"cli/x.c": "message->opcode == WSLAY_BINARY_FRAME"}) == ""
