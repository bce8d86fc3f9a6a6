"""Every text that a participant reads comes in each of the site's languages."""

import ast
import gzip
import re
from html import unescape
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.frontend import parse_mapping_cfg
from babel.messages.pofile import read_po
from jinja2.nodes import TemplateData

from kion_server.languages.catalogues import LANGUAGE_NAMES
from kion_server.languages.negotiation import preferred_language
from kion_server.web.rendering import templates
from tests.server.helpers import alert_in
from tests.server.web.reading import text_of

ROOT = Path(__file__).parents[3]
CATALOGUES = ROOT / "server" / "kion_server" / "languages"
RUSSIAN = {"Accept-Language": "ru-RU,ru;q=0.9,en;q=0.8"}
SAME_IN_RUSSIAN = {"API", "CSV", "JavaScript", "MAP", "Parquet", "Python", "UTC", "UTF"}
SAME_IN_RUSSIAN |= {"English", "gzip", "kion", "kit", "zip", "csv"}
SAME_IN_RUSSIAN |= {"Windows", "PowerShell", "cmd", "macOS", "Linux"}
SAME_IN_RUSSIAN |= {"pandas", "Jupyter", "Google", "Colab"}


@pytest.fixture
def site(folder, open_site):
    return open_site(folder)


@pytest.fixture(scope="module")
def marked_messages():
    with (CATALOGUES / "babel.cfg").open() as config:
        methods, options = parse_mapping_cfg(config)
    return {
        message if isinstance(message, str) else tuple(message[:2])
        for package in ("kit", "scorer", "server")
        for _, _, message, _, _ in extract_from_dir(ROOT / package, methods, options)
    }


def placeholders_and_tags(text):
    return sorted(re.findall(r"%\(\w+\)s|%%?|\{\w+\}|<[^>]*>", text))


@pytest.mark.parametrize("code", sorted(LANGUAGE_NAMES.keys() - {"en"}))
def test_every_marked_message_is_translated_with_its_placeholders(marked_messages, code):
    with (CATALOGUES / f"{code}.po").open("rb") as file:
        messages = [message for message in read_po(file) if message.id]
    assert {message.id for message in messages} == marked_messages
    for message in messages:
        english = message.id[1] if message.pluralizable else message.id
        for form in message.string if message.pluralizable else [message.string]:
            assert form and not message.fuzzy, english
            assert placeholders_and_tags(form) == placeholders_and_tags(english), english


def english_words(html):
    """In the text, and in the attributes that people read or hear. Code is not translated."""
    prose = re.sub(r"<(code|pre)\b.*?</\1>", "", html, flags=re.DOTALL)
    attributes = re.findall(r'(?:aria-label|placeholder|title|data-failure)="([^"]*)"', prose)
    text = " ".join([text_of(prose), *map(unescape, attributes)])
    return set(re.findall(r"[A-Za-z]{3,}", text)) - SAME_IN_RUSSIAN


PAGES = ("/", "/data", "/submissions", "/leaderboard", "/leaderboard?board=sandbox", "/nope")
PAGES += ("/account", "/join", "/signin", "/reset?code=1", "/code", "/grades", "/start")


def test_no_participants_template_has_text_outside_the_catalogue():
    names = [name for name in templates.list_templates() if not re.match(r"admin|table", name)]
    assert "course/home.html" in names
    for name in names:
        source = templates.loader.get_source(templates, name)[0]
        fixed_text = " ".join(node.data for node in templates.parse(source).find_all(TemplateData))
        assert english_words(fixed_text) <= {"DCG", "IDCG", "log", "min"}, name


def test_no_english_is_left_on_a_russian_page_in_any_phase(site):
    site.set(title="Кино", total_quota=9, ask_for_code="yes", rank_points="1: 3; 2-3: 1")
    member, visitor = site.join("Аня"), site.browser()
    site.enter(site.team("популярное", baseline=True), 0.2, 0.2)
    site.enter(site.team("Ёжики"), 0.5, 0.5)
    site.enter(site.team("Совы"), 0.1, 0.1)
    member.headers.update(RUSSIAN)
    visitor.headers.update(RUSSIAN)
    member.upload(site.file(0.9, 0.9), "ответ.csv")

    def check_pages():
        for client in (member, visitor):
            for path in PAGES:
                page = client.get(path, follow_redirects=True)
                assert '<html lang="ru">' in page.text
                files = r"interactions|users|items|sample|submission|competition|toml"
                assert english_words(re.sub(files, "", page.text)) == set(), path

    site.set(opens_at="2030-05-02 00:00Z", deadline="2030-05-03 00:00Z")
    for _ in ("upcoming", "running", "closed"):
        check_pages()
        site.wait(days=1)
    site.organiser.reveal()
    site.organiser.set_disqualified("Совы", True)
    check_pages()


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("", "en"),
        ("ru", "ru"),
        ("RU-ru, en;q=0.9", "ru"),
        ("en-GB,en;q=0.9,ru;q=0.8", "en"),
        ("kk, en;q=0.5, ru;q=0.8", "ru"),
        ("ru;q=0", "en"),
        ("de, *;q=0.1", "en"),
        ("ru;q=high,,;", "en"),
    ],
)
def test_the_browsers_language_is_chosen_by_weight(header, code):
    assert preferred_language(header) == code


def test_the_switch_overrides_the_browser_and_keeps_the_address(site):
    browser = site.browser()
    browser.headers.update(RUSSIAN)
    assert 'href="?code=1234&amp;lang=en"' in browser.get("/join?code=1234").text
    assert "Overview" in browser.get("/?lang=en").text
    assert "Overview" in browser.get("/data?lang=klingon").text
    assert "Обзор" in browser.get("/?lang=ru").text
    assert '<html lang="en">' in site.admin().get("/admin", headers=RUSSIAN).text


def test_the_cached_board_is_in_each_visitors_language_and_has_nobodys_query(site):
    assert "Public leaderboard" in site.visitor.get("/leaderboard?from=mail").text
    assert "Публичный лидерборд" in site.visitor.get("/leaderboard", headers=RUSSIAN).text
    again = site.visitor.get("/leaderboard").text
    assert "Public leaderboard" in again and "from=mail" not in again


def test_the_answers_to_forms_and_the_limits_on_uploads_are_translated(site):
    site.set(daily_quota=1, refusal_limit=1, timezone="Europe/Moscow")
    member = site.join("Аня")
    member.headers.update(RUSSIAN)
    site.enter(member, 0.5)
    answers = [
        member.fill("/submissions", do="pick", entry="1", picked="on"),
        member.fill("/submissions", do="pick", entry="1", picked="on"),
        member.fill("/submissions", do="note", entry="1", note="я" * 501),
        member.fill("/account", do="rename", team="Совы"),
        member.fill("/account", do="merge", code="0"),
        member.fill("/account", do="password", old="не тот", new="коротко"),
    ]
    uploads = [member.upload(file) for file in (site.file(0.9), b"", b"")]
    messages = [*map(alert_in, answers), *(answer.json()["detail"] for answer in uploads)]
    assert english_words(" ".join(messages)) == set()
    assert "после 2030-05-02 00:00+03:00" in messages[-3]
    assert messages[-1].startswith("Слишком много отклонённых файлов")


def test_what_people_type_stays_text_inside_a_translation(site):
    name = "<b>%(name)s {id} 100%"
    page = site.team(name).get("/submissions", headers=RUSSIAN).text
    assert "Команда &lt;b&gt;%(name)s {id} 100%" in page


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda rows: b"", "Файл пуст."),
        (lambda rows: b"".join(rows[:-1]), "Не хватает 1 целевого пользователя"),
        (lambda rows: b"".join(rows[:-1022]), "Не хватает 1\xa0022 целевых пользователей"),
        (lambda rows: b"".join([*rows, *rows[1:3]]), "В 2 строках указан пользователь"),
        (lambda rows: b"".join(rows)[:-4], "файл обрезан"),
        (lambda rows: gzip.compress(b"".join(rows))[:-20], "Архив повреждён"),
        (lambda rows: b"PAR1 and no more", "Файл Parquet повреждён"),
        (lambda rows: "%(имя)s\n1\n".encode(), "По столбцам '%(имя)s' не удаётся"),
    ],
)
def test_a_refused_file_gets_its_reason_in_the_readers_language(site, spoil, reason):
    team, content = site.team("red"), spoil(site.file().splitlines(keepends=True))
    assert reason not in team.upload(content).json()["detail"]
    team.headers.update(RUSSIAN)
    detail = team.upload(content).json()["detail"]
    assert reason in detail
    assert english_words(detail) <= {"sample", "submission", "user", "item"}


def test_no_reason_for_refusing_a_file_is_written_outside_the_catalogue():
    errors, unmarked = {"SubmissionError", "TooLargeError", "cut_off_error"}, []
    scorer = ROOT / "scorer" / "kion_scorer"
    readers = set(scorer.glob("reading/*.py")) - {scorer / "reading" / "ranked_items.py"}
    # That one file serves `kion merge`, and no upload passes through it.
    for path in (scorer / "checking.py", scorer / "errors.py", *readers):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            is_error = isinstance(node, ast.Call) and getattr(node.func, "id", "") in errors
            if is_error and any(isinstance(a, ast.Constant | ast.JoinedStr) for a in node.args):
                unmarked.append(f"{path.name}:{node.lineno}")
    assert unmarked == []
