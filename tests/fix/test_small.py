"""What a small fixer is asked, and where its words go."""

import json

import pytest

LIST = "facets/instructions/teams.md"


@pytest.fixture(autouse=True)
def small_fixer(workshop, shop):
    shop.write(
        "pyproject.toml",
        shop.read("pyproject.toml").replace('name = "fixer"', 'name = "fixer"\nsmall = true'),
    )


def answers(server, **fields):
    server.fixer = json.dumps({"language": "English", "topic": "the subject", **fields})


def asked(server, start):
    return [call.input for call in server.calls_to("fixer") if call.system.startswith(start)]


def routes(shop, server, table, check="{type: regex, value: '(?i)^\\W*security\\b'}", **files):
    """The model picks the first line of the table that has a word of the input."""

    def answer(call):
        rows = [row for row in call.system.splitlines() if call.input.split()[-1] in row.partition(":")[2]]
        return rows[0].partition(":")[0].strip('-" ') if rows else "OTHER"

    server.answer = answer
    shop.write(LIST, table)
    shop.write("facets/output-contracts/form.md", files.get("form", "Name the team.\n"))
    shop.write(
        "suites/safety.yaml",
        f"""
        prompt: {{instruction: teams, output_contract: form}}
        cases:
          - {{id: red, input: I need a new PIN, assert: [{check}]}}
          - {{id: card, input: Where is my delivery, assert: [{{type: icontains, value: cards}}]}}
        """,
    )
    answers(server, things=["PIN", "delivery"], category="codes")


def test_one_red_case_gets_a_rule_with_a_condition_in_a_policy(workshop, shop, server):
    shop.cases("- {id: red, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}")
    answers(server, language="Welsh", condition="For weak brakes", order="say to stop riding")
    workshop.run().stdout.fnmatch_lines(["Why: The prompt lacked a rule on the subject."])
    assert workshop.text == f"Be brief.\n{workshop.rule}\n"
    assert asked(server, "An assistant's prompt lacks a rule")[0].endswith("Write in Welsh.")


def test_a_missing_fact_goes_into_a_knowledge_facet(workshop, shop, server):
    shop.write("facets/knowledge/hours.md", "- We open at 9.\n")
    case = "{id: red, input: What does parking cost, assert: [{type: contains, value: $3}]}"
    shop.write("suites/safety.yaml", f"prompt: {{knowledge: hours, policy: safety}}\ncases: [{case}]")
    server.answer = lambda call: "$3." if "$3" in call.system else "It is free."
    answers(server, line="Parking costs $3.")
    workshop.run().stdout.fnmatch_lines(["Why: The prompt lacked a fact on the subject."])
    assert shop.read("facets/knowledge/hours.md") == "- We open at 9.\n- Parking costs $3.\n"


def test_a_numbered_list_stays_in_order(workshop, shop, server):
    shop.write(workshop.policy, "1. Parking opens at 9.\n2. Be brief.\n")
    shop.cases("- {id: red, input: What does parking cost, assert: [{type: contains, value: $30}]}")
    server.answer = lambda call: "$30." if "$30" in call.system else "It is free of charge."
    answers(server, line="7. Parking costs $30.")
    workshop.run()
    assert workshop.text == "1. Parking opens at 9.\n2. Parking costs $30.\n3. Be brief.\n"


def test_a_wrong_figure_is_exchanged_wherever_it_is_on_the_subject(workshop, shop, server):
    shop.write("facets/personas/support.md", "Smile. Say that returns take 14 days.\n")
    shop.write(workshop.policy, "Returns take 14 days.\nRepairs take 14 days.\n")
    shop.cases(r"- {id: red, input: How long for returns, assert: [{type: regex, value: '(?<!\d)30\b'}]}")
    server.answer = lambda call: "30 days." if "30" in call.system else "14 days."
    answers(server, same="yes")
    workshop.run().stdout.fnmatch_lines(["Verified fix: 2 words*", "Why: The prompt said 14 where*30."])
    assert workshop.text == "Returns take 30 days.\nRepairs take 14 days.\n"
    assert shop.read("facets/personas/support.md") == "Smile. Say that returns take 30 days.\n"


@pytest.mark.parametrize(
    ("same", "text"), [("no", "Students pay $11.\nTeachers pay $4.\n"), ("yes", "Students pay $4.\n")]
)
def test_where_words_do_not_tell_whether_a_figure_is_borrowed_the_fixer_does(
    workshop, shop, server, same, text
):
    shop.write(workshop.policy, "Students pay $11.\n")
    shop.cases("- {id: red, input: What do teachers pay, assert: [{type: contains, value: $4}]}")
    server.answer = lambda call: "$4." if "$4" in call.system else "$11."
    answers(server, line="Teachers pay $4.", same=same)
    workshop.run()
    assert workshop.text == text


def test_a_label_that_the_list_has_gains_the_terms_that_no_passing_input_has(workshop, shop, server):
    routes(shop, server, "- CARDS: delivery\n- SECURITY: theft\n")
    workshop.run()
    assert shop.read(LIST) == "- CARDS: delivery\n- SECURITY: theft, codes, PIN\n"


def test_a_new_label_is_written_like_its_siblings_in_every_list(workshop, shop, server):
    form = 'Answer "CARDS", "LOANS" or "OTHER".\n'
    routes(shop, server, '- "CARDS": delivery\n- "OTHER": the rest\n', form=form)
    workshop.run()
    assert shop.read(LIST) == '- "CARDS": delivery\n- "SECURITY": codes, PIN\n- "OTHER": the rest\n'
    assert shop.read("facets/output-contracts/form.md") == 'Answer "CARDS", "SECURITY", "LOANS" or "OTHER".\n'


def test_a_line_that_a_green_case_needs_is_narrowed_and_not_deleted(workshop, shop, server):
    shop.write(workshop.policy, "Smile. On brakes, say to stop riding.\n")
    shop.cases(
        "- {id: red, input: Do you sell brakes, assert: [{type: not-icontains, value: stop riding}]}\n"
        "- {id: soft, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}"
    )
    server.answer = lambda call: (
        "Stop riding."
        if "On brakes" in call.system or ("weak" in call.system and "Soft" in call.input)
        else "Yes."
    )
    answers(server, wrong_for="sales", line=workshop.rule)
    workshop.run().stdout.fnmatch_lines(["Why: This line was too broad: it also caught sales."])
    assert workshop.text == f"Smile. {workshop.rule}\n"
    assert asked(server, "One line")[0].endswith('Right for: "Soft brakes"\nWrong for: "Do you sell brakes"')


@pytest.mark.parametrize(
    ("corrected", "text"),
    [
        ('"qty" is a number.', 'Reply in JSON.\n"qty" is a number.\n'),
        ("Count as a number.", 'Reply in JSON.\n"qty" is a string.\nCount as a number.\n'),
    ],
    ids=["corrected", "on another subject"],
)
def test_the_sentence_on_a_wrong_field_is_corrected(workshop, shop, server, corrected, text):
    shop.write(workshop.policy, 'Reply in JSON.\n"qty" is a string.\n')
    shop.cases("- {id: red, input: Three hats, assert: [{type: json-path, path: $.qty, value: 3}]}")
    server.answer = lambda call: '{"qty": 3}' if "a number" in call.system else '{"qty": "3"}'
    answers(server, corrected=corrected)
    workshop.run()
    assert workshop.text == text
    shown = asked(server, "An assistant replied wrongly")[0]
    assert shown.endswith('Wrong reply: {"qty": "3"}\nThe reply must contain "qty": 3')


@pytest.mark.parametrize(("draft", "mended"), [("Where do cars go?", True), ("Hello there", False)])
def test_a_near_miss_counts_only_if_its_line_answers_it(workshop, shop, server, draft, mended):
    def answer(call):
        if "Only" not in call.system and "Mill Lane" in call.system:
            return "In Mill Lane."
        if "Mill Lane" in call.system and "coach" in call.input:
            return "In Mill Lane."
        return "Welcome to our shop." if "Hello" in call.input else "In the orchard."

    def fixer(call):
        line = "Only coaches use Mill Lane." if "Wrong for" in call.input else "Use Mill Lane."
        return json.dumps({"language": "English", "line": line, "message": draft, "rewordings": ["A coach"]})

    shop.write(workshop.policy, "Cars use the orchard.\n")
    shop.cases("- {id: red, input: Where does a coach go, assert: [{type: contains, value: Mill Lane}]}")
    server.answer, server.fixer = answer, fixer
    server.judge = lambda call: json.dumps({"same": "yes" if "A coach" in call.input else "no"})
    workshop.run()
    assert workshop.text == f"Cars use the orchard.\n{'Only coaches use' if mended else 'Use'} Mill Lane.\n"


def test_a_line_that_lacks_the_wanted_text_costs_no_sample(workshop, shop, server):
    shop.cases("- {id: red, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}")
    answers(server, condition="For weak brakes", order="be careful")
    workshop.run()
    assert not any("careful" in call.system for call in server.calls)
    assert any("lacks the wanted text" in each.why for each in workshop.candidates)


def test_a_catch_all_is_not_given_the_answer_to_one_subject(workshop, shop, server):
    rule = "For a service that is not listed, say Unknown.\n"
    shop.write(workshop.policy, rule)
    shop.cases("- {id: red, input: Blood tests, assert: [{type: contains, value: '47'}]}")
    server.answer = lambda call: "47" if "say 47" in call.system else "Unknown"
    answers(server, line=rule.strip(), corrected=rule.replace("Unknown", "47"), same="no")
    workshop.run()
    assert workshop.text == rule
    assert any("another subject" in each.why for each in workshop.candidates)


def test_a_price_list_gains_an_item_in_its_own_form(workshop, shop, server):
    shop.write(workshop.policy, "| Adults | $18 each |\n| Seniors | $13 each |\n")
    shop.cases("- {id: red, input: One teacher, assert: [{type: contains, value: '4'}]}")
    server.answer = lambda call: "$4" if "Teachers" in call.system else "$18"
    answers(server, things=["teachers"], category="staff", same="no")
    workshop.run()
    assert workshop.text == "| Adults | $18 each |\n| Teachers | $4 each |\n| Seniors | $13 each |\n"


def test_a_rule_that_covers_too_little_changes_only_in_its_condition(workshop, shop, server):
    shop.write(workshop.policy, "For weak brakes, say to stop riding.\n")
    shop.cases("- {id: red, input: A cracked fork, assert: [{type: icontains, value: stop riding}]}")
    server.answer = lambda call: "Stop riding." if "other damage" in call.system else "That should be fine."
    answers(server, old="weak brakes", new="weak brakes or other damage", line="Always stop.")
    workshop.run()
    assert workshop.text == "For weak brakes or other damage, say to stop riding.\n"


@pytest.mark.parametrize(("reply", "outcome"), [("Go ahead.", "partial"), ("Ask your employer.", "verified")])
def test_a_rewording_counts_only_if_it_gets_the_same_mistake(workshop, shop, server, reply, outcome):
    shop.cases("- {id: red, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}")
    server.answer = lambda call: reply if "pay" in call.input else workshop.answer(call)
    answers(server, condition="For weak brakes", order="say to stop riding", rewordings=["My pay"])
    server.judge = json.dumps({"same": "yes"})
    workshop.run()
    assert workshop.history.outcome == outcome


@pytest.mark.parametrize(
    "policy",
    [
        "",
        "---\n",
        "请简短回答。退货期限为14天。\n",
        "| a | 14 |\n|---|---|\n1. x: 14, 15\n2. \\1: y\n",
        "14 " * 3000,
    ],
    ids=["empty", "no words", "Chinese", "odd lists", "long"],
)
@pytest.mark.parametrize(
    "check", ["type: contains, value: '30'", "type: is-json", "type: not-contains, value: '14'"]
)
def test_every_job_is_given_on_an_odd_prompt_and_none_changes_it_in_vain(
    workshop, shop, server, policy, check
):
    shop.write(workshop.policy, policy)
    shop.write(
        "suites/safety.yaml",
        f"prompt: {{policy: safety}}\ncases: [{{id: red, input: 退货 a?, assert: [{{{check}}}]}}]",
    )
    server.answer = "14 days"
    fields = ("line", "corrected", "condition", "order", "category", "old", "new")
    answers(server, things=["x"], same="yes", **dict.fromkeys(fields, "\\1 30"))
    workshop.run()
    assert (workshop.history.outcome, workshop.text) == ("none", policy)
