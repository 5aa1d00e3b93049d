"""Schemathesis's hooks: the few findings that are no faults, and commands that get further."""

import re
import uuid
from urllib.parse import parse_qs, urlsplit

import schemathesis

# Refusals of a request that fits the document, by rules that a document has no way to state.
BEYOND_THE_DOCUMENT = [
    # This depends on what the workspace holds.
    r"after: names no \w+;",
    # Each parameter has a schema of its own.
    r"last: cannot be given together with `limit`",
    r"from_head: cannot be given together with a position",
    # `maxLength` counts characters.
    r"\S+: an id can be at most 256 bytes long",
    # This limit holds at any depth of any body, in unknown fields too.
    r"body: the integer \S+ does not fit 64 bits",
    # A `pattern` would need lookahead for this, which many code generators lack.
    r"\S+: an id cannot be `\.` or `\.\.`",
]


@schemathesis.hook
def filter_failure(context, failure, case, response):
    """Whether a failure counts."""
    if type(failure).__name__ == "RejectedPositiveData" and response.status_code == 422:
        body = response.json()
        # A command that has a result was well formed, and did not fit the artifact or its type.
        if body.get("type") == "command_result":
            return False
        return not any(re.match(rule, body["detail"]["message"]) for rule in BEYOND_THE_DOCUMENT)
    if type(failure).__name__ == "AcceptedNegativeData":
        return not is_valid_as_sent(failure, case, response)
    if failure.title == "SSE event violates schema":
        # The document calls the whole stream a string, and Schemathesis holds each parsed event to that.
        return failure.schema != {"type": "string"}
    return True


def is_valid_as_sent(failure, case, response):
    """Some wrong values come right in a query: an id is a list of one, and an empty object is an empty value."""
    blamed = re.findall(r"Invalid component: parameters? (.*?) in query", failure.message)
    if len(blamed) != 1 or re.search(r"in (path|headers?|body)\b", failure.message):
        return False
    query = parse_qs(urlsplit(response.request.url).query, keep_blank_values=True)
    declared = {each["name"]: each for each in case.operation.definition.raw["parameters"] if each["in"] == "query"}

    def is_valid(name):
        parameter, values = declared.get(name, {}), query.get(name, [])
        if values == [""]:
            return parameter.get("allowEmptyValue", False)
        is_list = parameter.get("schema", {}).get("type") == "array"
        return is_list and len(values) == 1 and re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]{1,256}", values[0])

    return all(map(is_valid, re.findall(r"`(\w+)`", blamed[0])))


@schemathesis.hook
def before_call(context, case, kwargs):
    """Takes commands past their first checks, without making an invalid one valid."""
    body = case.body if isinstance(case.body, dict) else {}
    command_id, command = body.get("command_id"), body.get("command")
    # Generated ids repeat, and a repeated one only fetches the first result.
    if isinstance(command_id, str) and re.fullmatch(r"\w{1,32}", command_id):
        body["command_id"] = uuid.uuid4().hex
    # No generated kind exists. The empty one is left to stand for those that do not.
    if isinstance(command, dict) and command.get("type") == "create_artifact":
        if isinstance(command.get("kind"), str) and command["kind"]:
            command["kind"] = "doc"
