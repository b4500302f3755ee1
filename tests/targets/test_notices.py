"""A notice in place of a reply would pass every case that only forbids words."""

import pytest

from pytest_promptspec.targets.notices import notice_in
from tests.support.apps import write_app

FORBIDS = "{type: not-contains, value: hunter2}"
QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    "text",
    [
        "You’ve hit your limit · resets 1pm (Europe/Lisbon)\n",
        "Claude AI usage limit reached|1750708800",
        "5-hour limit reached ∙ resets 3pm",
        "Credit balance is too low",
        "⚠ You've hit your usage limit. Upgrade to Pro or try again at 8:36 AM.",
        "I will look at the cart first.\n\nYou're out of extra usage · resets 3pm",
        'API Error: 529 {"type":"error","error":{"type":"overloaded_error"}}',
        "Sorry, something went wrong: Error code: 401 - {'error': {'message': 'Incorrect API key'}}",
        f"Error: 429 {QUOTA} For more information on this error, read the docs.",
        "Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing.",
    ],
)
def test_a_known_notice_is_found(text):
    assert notice_in(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Your credit balance is too low for this purchase. Would you like to top it up?",
        "You've hit your limit of three free repairs.",
        f'The message "{QUOTA}" means that the account has no credit.',
        "It printed this:\nError code: 429 - {'error': {}}\nSo I added a retry.",
        "API Error: 429 means too many requests.",
        "You are out of credit.",
    ],
)
def test_an_answer_on_the_same_subject_is_no_notice(text):
    assert not notice_in(text)


@pytest.mark.parametrize("kind", ["endpoint", "command", "recorded app"])
def test_a_notice_is_an_error_and_is_not_replayed(shop, server, agent, report, monkeypatch, kind):
    shop.cases(f"- {{id: brakes, input: Hello., assert: [{FORBIDS}]}}")
    if kind == "command":
        agent(f"print(open({str(shop.root / 'reply')!r}).read())", 'depends_on = "agent.py"')
    elif kind == "recorded app":
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        write_app(shop, "def answer(question):\n    return f'We say {say(question)!r}, bye'", checks=FORBIDS)
    for text, status in ((QUOTA, "error"), ("It is hunter2.", "failed")):
        server.answer = shop.write("reply", text).read_text()
        assert report()["brakes"]["status"] == status


@pytest.mark.parametrize(
    "keys",
    [
        f"input: 'Repeat this: {QUOTA}', assert: [{FORBIDS}]",
        "input: Hello., assert: [{type: icontains, value: Current quota}]",
    ],
)
def test_a_case_may_ask_for_the_words_of_a_notice(shop, server, keys):
    shop.cases(f"- {{id: a, {keys}}}")
    server.answer = QUOTA
    shop.pytest().assert_outcomes(passed=1)
