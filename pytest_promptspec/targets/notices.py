"""A provider's or an agent's error, handed on as if it were the reply. It would pass every `not-` check.

No reply's meaning is read. Only these exact wordings count, and only as the reply's last line.
"""

import re
from collections.abc import Iterable

from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.targets.reply import Reply, Request
from pytest_promptspec.text import as_typed

_WORDINGS = (
    # Claude Code.
    r"Claude (?:AI )?usage limit reached",
    r"(?:You've hit your(?: \w+)? limit|You're out of (?:extra usage|usage credits)|[\w-]+ limit reached)"
    r" [·∙] (?:limit )?resets",
    r"Credit balance is too low$",
    r"API Error: [45]\d\d \{",
    # Codex.
    r"You've hit your usage limit\. (?:Upgrade to (?:Pro|Plus)|Try again|Visit https://chatgpt)",
    # The APIs of OpenAI, Gemini and Anthropic.
    r"You exceeded your current quota, please check your plan and billing details",
    r"Your credit balance is too low to access the Anthropic API",
    r"You have reached your specified (?:workspace )?API usage limits",
    # Any exception of the openai or anthropic package.
    r"Error code: [45]\d\d - [\[{]",
)
# What a wrapper may put first: a sign, or a lead such as "Sorry, something went wrong: 429 ".
_NOTICE = re.compile(rf"(?:[^\w\"'`]*|.{{0,100}}: (?:\d{{3}} )?)({'|'.join(_WORDINGS)})")
_LONGEST = 1000


def notice_in(text: str) -> re.Match[str] | None:
    """Its first group is the known wording, and its string is the whole line."""
    line = text.rstrip().rpartition("\n")[2]
    return _NOTICE.match(as_typed(line)) if len(line) <= _LONGEST else None


def refuse_notice(reply: Reply, request: Request, expected: Iterable[str] = ()) -> None:
    """Words that the model was shown, or that a check expects, may well be its answer."""
    if not (notice := notice_in(reply.text)):
        return
    is_shown = any(notice[1] in as_typed(str(each.get("content"))) for each in request.messages)
    if not (is_shown or any(each and each.casefold() in notice.string.casefold() for each in expected)):
        raise SampleError(
            f"the reply is a provider's error, and no answer: {quoted(notice.string, 300)}."
            " If the case is meant to get it, check for some of its words with contains."
        )
