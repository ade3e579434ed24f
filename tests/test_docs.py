"""The manual is run and read as a user would.

In an example, `expression  # -> value` is checked, and `# -> about value` allows 10%. A block
under `<!-- not run -->` is skipped, and one under `<!-- continued -->` joins the one before it.
"""

import ast
import configparser
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import surehand
from surehand.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CLAIM = re.compile(r"# -> (about )?(.*?)(?:  # .*)?$")


def examples_in(page):
    found = []
    for mark, code in re.findall(
        r"(?:<!-- (.*) -->\s+)?```python\n((?s:.*?))```", page.read_text()
    ):
        if mark == "continued":
            found[-1] += code
        elif mark != "not run":
            found.append(code)
    return found


EXAMPLES = {f"{page.stem}-{n}": code for page in PAGES for n, code in enumerate(examples_in(page))}


def check_claim(value, line):
    about, text = CLAIM.search(line).groups()
    claimed = ast.literal_eval(text)
    if about:
        assert np.asarray(value) == pytest.approx(np.array(claimed), rel=0.1, abs=0.01), line
    else:
        np.testing.assert_equal(value, claimed, line)


def run_example(code):
    """Runs it, and returns how many values it checked."""
    lines, tree, checked = code.splitlines(), ast.parse(code), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and CLAIM.search(line := lines[node.end_lineno - 1]):
            value = node.value
            if isinstance(value, ast.Call) and getattr(value.func, "id", None) == "print":
                value = value.args[0] if len(value.args) == 1 else ast.Tuple(value.args, ast.Load())
            node.value = ast.Call(ast.Name("_check", ast.Load()), [value, ast.Constant(line)], [])

    def check(value, line):
        check_claim(value, line)
        checked.append(line)

    names = {"__name__": "__main__", "_check": check}
    exec(compile(ast.fix_missing_locations(tree), "<example>", "exec"), names)
    assert set(checked) == {line for line in lines if CLAIM.search(line)}, "a claim was not reached"
    return len(checked) + sum(isinstance(node, ast.Assert) for node in ast.walk(tree))


@pytest.mark.parametrize("code", EXAMPLES.values(), ids=EXAMPLES)
def test_the_example_gives_the_values_that_it_shows(code, example_folder):
    assert run_example(code) > 0


@pytest.mark.parametrize("code", ["1 + 1  # -> 3", "print(0.5)  # -> about 0.7", "x = 1  # -> 1"])
def test_a_false_or_unchecked_claim_is_caught(code):
    with pytest.raises(AssertionError):
        run_example(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_shown_are_understood(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in re.findall(r"^surehand ([^$|>\n]*)$", block.replace("\\\n", ""), re.MULTILINE):
            app.parse_args(shlex.split(line, comments=True), exit_on_error=False)


def test_each_dotted_name_works_after_a_plain_import():
    text = " ".join(page.read_text() for page in PAGES if page.stem != "api")
    names = sorted(set(re.findall(r"(?<![\w/.])(?<!from )surehand(?:\.\w+)+", text)))
    code = f"import sys, surehand; {', '.join(names)}; assert 'torch' not in sys.modules"
    assert len(names) > 20
    subprocess.run([sys.executable, "-c", code], check=True)


def test_each_public_name_has_a_docstring_and_a_place_in_the_reference():
    reference = re.findall(
        r"^::: surehand\.(\S+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE
    )
    public = {name: getattr(surehand, name) for name in surehand.__all__}
    public = {name: each for name, each in public.items() if not inspect.ismodule(each)}
    assert set(public) - set(reference) == set()
    # A dataclass without a docstring is given its signature for one.
    bare = [
        name for name, each in public.items() if (each.__doc__ or name + "(").startswith(name + "(")
    ]
    assert bare == []


def test_the_diagram_of_layers_is_the_contract():
    contract = configparser.ConfigParser()
    contract.read(ROOT / ".importlinter")
    layers = contract["importlinter:contract:layers"]["layers"].strip().splitlines()
    diagram = re.search(
        r"```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL
    )
    drawn = [re.findall(r"(\w+)(?:/|\.py)", row) for row in diagram[1].splitlines()]
    assert [row for row in drawn if row] == [re.findall(r"\w+", layer) for layer in layers]
