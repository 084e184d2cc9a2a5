"""The manual against the program."""

import re
from dataclasses import fields

import pytest
from typer.main import get_command

import mmmem
from mmmem.cli.ingest import with_ray_address
from mmmem.cli.main import app
from mmmem.config.extras import EXTRAS
from mmmem.config.plugins import KINDS, built_in
from mmmem.config.presets import load_settings, parse_assignments, preset_names
from mmmem.evaluation.formats import format_names
from mmmem.server.app import make_app
from scripts.write_reference import pages
from tests.docs.pages import PAGES, commands, quoted, read, table

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https:)([^)]+)\)", read(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)", read(target), re.MULTILINE)
            assert anchor in [h.lower().replace(" ", "-") for h in headings], link


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", read("README.md"))
    assert set(listed) == {page.name for page in PAGES if page.parent.name == "docs"}


@each_page
def test_commands_flags_and_settings_exist(page):
    program, sections = get_command(app), load_settings().model_dump()
    for name, *arguments in commands(page):
        given = program.commands[name].make_context(name, with_ray_address(arguments)).params
        load_settings(given.get("preset"), None, parse_assignments(given.get("assignments") or ()))
    flags = {flag for each in program.commands.values() for p in each.params for flag in p.opts}
    assert set(re.findall(r"`(--[a-z-]+)", read(page))) <= {*flags, "--help"}
    for section, key in re.findall(r"[`, ]([a-z_]+)\.([a-z_]+)(?:=[^`]*)?`", read(page)):
        assert section not in sections or key in {*sections[section], "py"}, f"{section}.{key}"


def test_the_written_parts_are_current():
    stale = [page.name for page, content in pages().items() if read(page) != content]
    assert not stale, "run scripts/write_reference.py"


def test_all_that_is_exported_is_in_the_manual():
    manual = " ".join(quoted(read("docs/python.md")))
    assert [name for name in mmmem.__all__ if not re.search(rf"\b{name}\b", manual)] == []


def test_the_fields_of_values():
    def names(kind):
        return {field.name for field in fields(kind)}

    assert table("docs/cli.md", "Field of a moment").keys() == names(mmmem.Moment) - {"jpeg"}
    assert table("docs/python.md", "Field | Shape").keys() == names(mmmem.Tokens)
    assert table("docs/questions.md", "Field of a plan").keys() == names(mmmem.QuestionPlan)
    assert table("docs/robots.md", "Field").keys() == names(mmmem.Location)
    outputs = table("docs/cli.md", "Command | Output")
    for command, kind in ("info", mmmem.Info), ("ask", mmmem.Answer), ("note", mmmem.Passage):
        assert names(kind) <= set(re.findall(r'"(\w+)"', outputs[command]))


def test_presets_policies_and_formats():
    assert table("docs/cli.md", "Extra").keys() == EXTRAS.keys()
    assert sorted(table("docs/presets.md", "Preset")) == preset_names()
    assert sorted(table("docs/presets.md", "Policy")) == built_in("abstract.policy")
    assert table("docs/extending.md", "Setting").keys() == KINDS.keys()
    assert sorted([*table("docs/evaluation.md", "Format"), "mmmem"]) == format_names()
    changing = {name.partition(".")[0] for name in table("docs/presets.md", "Settings")}
    assert changing >= load_settings().model_dump().keys() - {"name"}


def test_routes_and_their_parameters():
    api = make_app(None, None)._app.openapi()
    listed = table("docs/http.md", "Route")
    served = set()
    for path, methods in api["paths"].items():
        route = re.sub(r"\{.*\}", "ID", path.removeprefix("/api/"))
        for method, operation in methods.items():
            served.add(name := f"{method.upper()} {route}")
            takes = {p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"}
            if body := re.search(r"schemas/(\w+)", str(operation.get("requestBody"))):
                takes |= api["components"]["schemas"][body[1]]["properties"].keys()
            frame = table("docs/http.md", "Field of a frame") if route == "frames" else ()
            assert takes <= {*quoted(listed[name]), *frame}, name
    assert served == listed.keys()


def test_the_tables_of_the_format(open_toy):
    sql = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')"
    names = {name for (name,) in open_toy().store.database.run(sql)}
    stored = {name for name in names if not name.startswith(("sqlite_", "words_"))}
    assert table("docs/storage.md", "Table").keys() == stored
