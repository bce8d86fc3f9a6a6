"""The explaining pages under a contest's prefix, and the language across a course."""

import re


def test_every_link_of_a_contests_pages_keeps_its_prefix(term):
    hw1 = term.add("hw1")
    team = hw1.team("red")
    hw1.enter(team, 0.5, 0.5)
    hw1.reveal()
    for client in (hw1.visitor, team):
        for path in ("/", "/data", "/leaderboard"):
            links = set(re.findall(r'(?:href|src|action)="(/[^"]*)"', client.get(path).text))
            assert {link for link in links if not link.startswith("/hw1/")} == {"/"}


def test_the_switch_on_one_contests_page_holds_for_the_whole_course(term):
    term.add("hw1")
    term.add("hw2")
    assert "Что нужно предсказать" in term.visitor.get("/hw1/?lang=ru").text
    assert "Публичный лидерборд" in term.visitor.get("/hw2/leaderboard").text
    assert "Записаться на курс" in term.visitor.get("/").text
