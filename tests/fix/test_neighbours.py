"""Rewordings must turn green, near misses must be spared, and a doubtful draft counts for nothing."""

import json

import pytest

BROAD = "On brakes, say to stop riding."
NARROW = "If brakes feel soft, say to stop riding."
REWORDING, NEAR_MISS = "The brakes are spongy.", "What do new brakes cost?"


@pytest.fixture(autouse=True)
def literal_model(workshop, server):
    def answer(call):
        warns = "brakes" in call.input and (
            BROAD in call.system
            or (NARROW in call.system and "soft" in call.input)
            or (workshop.rule in call.system and "cost" not in call.input)
        )
        return "Please stop riding." if warns else "Go ahead."

    server.answer = answer
    workshop.drafts_inputs([REWORDING], [NEAR_MISS])


@pytest.mark.parametrize(
    ("first", "told"),
    [(BROAD, f'overreaches on the near miss "{NEAR_MISS}"'), (NARROW, f'"{REWORDING}" stays red')],
)
def test_a_patch_goes_back_to_the_fixer_with_the_counter_example(workshop, first, told):
    workshop.proposes({"add": first}, {"add": workshop.rule})
    workshop.run().stdout.fnmatch_lines(
        [
            "Verified fix*",
            f'  rewording * red -> green * "{REWORDING}"',
            f'  near miss * spared * "{NEAR_MISS}"',
        ]
    )
    assert workshop.text == f"Be brief.\n{workshop.rule}\n"
    assert told in workshop.briefs[1]


def test_a_patch_that_overreaches_is_shown_but_not_verified_or_applied(workshop):
    workshop.proposes({"add": BROAD})
    workshop.run().stdout.fnmatch_lines(
        ["Partial fix: *it overreaches*", "  near miss * spared -> hit *", '* reply * "Please stop riding."']
    )
    assert workshop.text == "Be brief.\n"


@pytest.mark.parametrize(
    "same",
    [lambda text: "yes" if text == REWORDING else "unsure", lambda text: "yes", lambda text: "no"],
    ids=["unsure", "no near miss", "one answer to all"],
)
def test_a_doubtful_draft_vetoes_nothing(workshop, same):
    workshop.drafts_inputs([REWORDING], [NEAR_MISS], same)
    workshop.proposes({"add": BROAD})
    workshop.run().stdout.fnmatch_lines(
        ["Verified fix*", "*doubtful draft* left out", "No near miss could be*"]
    )


def test_a_near_miss_that_the_old_prompt_fails_too_vetoes_nothing(workshop, server):
    server.answer = lambda call: "Stop riding." if call.input == NEAR_MISS else workshop.answer(call)
    workshop.run().stdout.fnmatch_lines(["Verified fix*", "  1 doubtful draft left out"])


def test_what_a_suite_asks_of_every_reply_has_no_near_miss(workshop, shop):
    top = "defaults: {assert: [{type: icontains, value: stop riding}]}"
    shop.cases("- {id: a, input: Soft brakes}\n- {id: b, input: Bad brakes}", top)
    workshop.proposes({"add": BROAD})
    workshop.run()
    assert [each.kind for each in workshop.history.best.neighbours] == ["rewording"]
    assert workshop.history.outcome == "verified"


def test_a_capable_fixer_checks_the_drafts_in_place_of_a_small_judge(workshop, shop, server):
    shop.write(
        "pyproject.toml",
        shop.read("pyproject.toml").replace('name = "grader"', 'name = "grader"\nsmall = true'),
    )
    workshop.proposes({"add": f" {BROAD}"})
    proposing = server.fixer
    server.fixer = lambda call: json.dumps({"same": "yes"}) if "<second>" in call.input else proposing(call)
    workshop.run().stdout.fnmatch_lines(["Verified fix*"])
    assert not server.calls_to("grader")
    assert workshop.text == f"Be brief.\n{BROAD}\n"
