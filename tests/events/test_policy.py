import ntpath
import posixpath
import re
from email.utils import getaddresses
from random import Random
from unicodedata import normalize
from urllib.parse import unquote, urlsplit

import pytest

from remit.events.policy.rules import Rule, parse_condition


@pytest.mark.parametrize(
    ("condition", "holds_for", "not_for"),
    [
        ("n > 500", [501, 500.01, "501", "1e3", None, "many", True, "NaN", [1, 900]], [500, "500.00", -1, [1, 2], []]),
        ("n<=0", [0, -1], [0.1]),
        ("n == 'Root'", ["root", " ROOT "], ["rooted", None]),
        ("n != 'eur'", ["usd", "EUR", None], ["eur"]),
        ("n IN [1, 2]", [1, 2.0, "2"], [3]),
        ("n  not  in ['a', 'b']", ["c", "A", ["a", "c"]], ["a", ["a", "b"]]),
        ("n like '*@rival.example'", ["x@RIVAL.example "], ["x@example.com", None]),
        ("n not like '*@example.com'", ["x@example.com.rival.example", None, 3], ["x@example.com"]),
        ("n.total > 5", [{"total": 6}, {}, [{"total": 1}, {"total": 9}]], [{"total": 5}]),
    ],
)
def test_a_condition_holds_in_doubt(condition, holds_for, not_for):
    parsed = parse_condition(condition)
    assert [value for value in [*holds_for, *not_for] if parsed.holds({"n": value})] == holds_for


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("above 500", "write an argument"),
        ("n > 1,000", "without separators"),
        ("n > '5'", "needs a number"),
        ("n == eur", "in quotes"),
        ("n in 'a'", "a list in brackets"),
        ("n like 5", "needs a pattern"),
    ],
)
def test_a_condition_that_cannot_be_read_says_why(condition, cause):
    with pytest.raises(ValueError, match=cause):
        parse_condition(condition)


def test_conditions_only_make_a_rule_stricter():
    conditions = {"propose_if": (parse_condition("n > 5"),), "deny_if": (parse_condition("n > 50"),)}
    policies = {
        p: [Rule(p, **conditions).apply({"n": n})[0] for n in (1, 10, 100)] for p in ("auto", "propose", "deny")
    }
    assert policies == {
        "auto": ["auto", "propose", "deny"],
        "propose": ["propose", "propose", "deny"],
        "deny": ["deny", "deny", "deny"],
    }


PASSING = {
    "*@example.com": (
        ["bob@example.com", "o'neil+x@example.com", "müller@example.com", ["a@example.com", "b@example.com"], []],
        [
            *(f"a@other.org{between}b@example.com" for between in (", ", ";", " ", "\n", "，", "\u2028", "", "\0")),
            *("root b@example.com", "a%other.org@example.com", "a＠other.org@example.com", "b@exаmple.com"),
            *("<a@other.org>b@example.com", "other.org/?@example.com", "=?utf-8?q?a=40other.org=2C?=@example.com"),
            *(["b@example.com", "a@other.org, b@example.com"], {"mail": "b@example.com"}, [["a@other.org"]], ""),
        ],
    ),
    "*@example.com*": (["b@example.com"], ["b@example.com.evil.org", "b@example.com, a@other.org"]),
    "*example.com": (["b@example.com", "a.example.com"], ["b@notexample.com", "a@evil.org,example.com"]),
    "/srv/docs/*": (
        ["/srv/docs/a/b.txt", "/srv/docs/my file (1).txt", "/srv/docs/a..b", "/srv/docs/50% R&D", "/srv/docs/@t/.x"],
        [
            *(f"/srv/docs/{up}etc" for up in ("../", "a/../../", "..\\", "%2e%2e/", "%252e%252e%252f", "．．／", "‥/")),
            *("/srv/docs/..", "/srv/docs/.. /x", "/srv/docs/a /etc/passwd", "/srv/docs/a,/etc", "/srv/docs/a%00"),
        ],
    ),
    "C:\\docs\\*": (["C:\\docs\\a\\b.txt"], ["C:\\docs\\..\\x", "C:\\docs\\a D:\\x"]),
    "../shared/*": (["../shared/a"], ["../shared/../a"]),
    "*.txt": (["notes/my day.txt"], ["../a.txt", "a.exe;b.txt", "a.exe\0.txt", "https://evil.org/a.txt"]),
    "https://example.com*": (
        ["https://example.com", "https://example.com:8443/a?ids=1,2#b", "https://example.com/@bob/a%20b"],
        [
            f"https://example.com{more}"
            for more in (".evil.org", "@evil.org", ":1@evil.org", "\\@evil.org", "。evil.org")
        ],
    ),
    "https://*.example.com/*": (
        ["https://a.b.example.com/", "https://a.example.com/login?next=https://example.com/../a"],
        [
            *(f"https://evil.org{between}.example.com/" for between in ("/?x=", "#", "?", "\\", "／", "%2f", ":80/")),
            *("https://a.example.com/ https://evil.org", "https://a.example.com/,https://evil.org"),
        ],
    ),
    "*.example.com/*": (["https://a.example.com/x", "a.example.com/x"], ["https://evil.org/?x=.example.com/"]),
    "*.example.com": (["a.example.com"], ["evil.org/.example.com", "evil.org a.example.com"]),
    "https://example.com/a/*.pdf": (
        ["https://example.com/a/b.pdf"],
        ["https://example.com/a/../b.pdf", "https://example.com/a/b?.pdf"],
    ),
    "http://10.0.*": (["http://10.0.0.1:81/a"], ["http://10.0.evil.org/"]),
    "git@example.com:us/*": (["git@example.com:us/a.git"], ["git@example.com:us/../them/a.git"]),
    "INV-*": (["INV-12"], ["INV-1,ACC-2", "INV-1\nACC-2"]),
    "SELECT *": (["SELECT a, b FROM c"], ["SELECT 1; DROP TABLE c"]),
    "*": (["any, thing\nat all"], [None]),
}
STOPPED = {
    "like '*@rival.org'": (
        ["a@rival.org, b@example.com", "a@rival.org b@example.com", "Al <a@rival.org>", "a@rival.org (Al)"],
        ["a@ｒival.org", "a@ri\u200bval.org", "a@rival.org.", {"mail": "a@rival.org"}, {"a@rival.org": "Al"}],
        ["b@example.com", "a@rival.org.uk", "a@example.com, b@example.com", [], {}],
    ),
    "== 'boss@example.com'": (
        ["a@example.com;boss@example.com", "Boss <BOSS@example.com>", "mailto:boss@example.com"],
        ["boss+x@example.com", "boss%40example.com", '"boss"@example.com'],
        ["a@example.com", "deputy.boss@example.com"],
    ),
    "in ['prod', 7]": (
        ["test,prod", "test\nprod", "ｐrod"],
        ["6, 7", {"env": ["prod"]}],
        ["products", "17", "no prod"],
    ),
    "like '/etc/*'": (
        ["/tmp/../etc/passwd", "//etc/passwd", "/./etc/passwd", "../../etc/passwd", "/tmp/a /etc/passwd"],
        ["\\etc\\passwd", "/%65tc/passwd", "file:///etc/passwd", "/etc"],
        ["/srv/etc/a", "/etcetera", "a/../b"],
    ),
    "like 'https://evil.org/*'": (
        ["https://example.com@evil.org/", "https://evil.org:443/a", "https://evil.org", "http://evil.org/a"],
        ["https://evil.org./a", "https:\\\\evil.org\\a", "evil.org/a", "https://evil。org/a", "https://evil.org?a"],
        ["https://example.com/evil.org/", "https://evil.org.uk/"],
    ),
    "!= 'a@example.com'": (["a@example.com, b@other.org"], ["ａ@example.com", {"a": 1}], ["a@example.com"]),
    "not in [1, 'a']": (["1, 2", "a,b"], [True, {"a": "a"}], [1, "1", "a"]),
}


def wrongly_judged(condition, passing, stopped):
    conditions = (parse_condition(f"n {condition}"),)
    rules = {"propose": Rule("auto", propose_if=conditions), "deny": Rule("auto", deny_if=conditions)}
    return [
        value
        for policy, rule in rules.items()
        for values, right in ((passing, "auto"), (stopped, policy))
        for value in values
        if rule.apply({"n": value})[0] != right
    ]


@pytest.mark.parametrize("pattern", PASSING)
def test_a_pattern_lets_through_only_one_plain_thing(pattern):
    assert wrongly_judged(f"not like '{pattern}'", *PASSING[pattern]) == []


@pytest.mark.parametrize("condition", STOPPED)
def test_what_a_rule_stops_is_found_among_others_and_in_other_spellings(condition):
    among_others, respelled, passing = STOPPED[condition]
    assert wrongly_judged(condition, passing, [*among_others, *respelled]) == []


PIECES = [*'ab.@,; \n\t/\\:?#<>"()%', "..", "../", "..\\", "%2e", "%2f", "%5c", "%25", "．", "／", "＠", "，"]
PIECES += ["evil.org", "a@evil.org", "example.com", ".example.com", "https://", "C:"]


def mail_hosts(text):
    return {address.rpartition("@")[2] for _, address in getaddresses([text])}


def hosts(text):
    """Browsers take a backslash for a slash."""
    words = [word for form in (text, text.replace("\\", "/")) for word in form.split()]
    return {urlsplit(word).hostname or "" for word in words}


def is_inside(paths, folder, text):
    return paths.commonpath([folder, paths.normpath(text)]) == folder


ORACLES = {
    "*@example.com": lambda text: mail_hosts(text) == {"example.com"},
    "/srv/docs/*": lambda text: is_inside(posixpath, "/srv/docs", text.replace("\\", "/")),
    "C:\\docs\\*": lambda text: is_inside(ntpath, "C:\\docs", text),
    "https://example.com*": lambda text: hosts(text) == {"example.com"},
    "https://*.example.com/*": lambda text: all(host.endswith(".example.com") for host in hosts(text)),
    "https://example.com/a/*": lambda text: is_inside(posixpath, "/a", unquote(urlsplit(text).path).replace("\\", "/")),
}


@pytest.mark.parametrize("pattern", ORACLES)
def test_no_value_passes_with_a_second_address_or_outside_its_folder(pattern):
    """The standard library's parsers judge each value that passes, as it is and as a tool might decode it."""
    random, condition = Random(1), parse_condition(f"n not like '{pattern}'")

    def filling(_):
        return "".join(random.choices(PIECES, k=random.randint(1, 5)))

    values = [re.sub(r"\*", filling, pattern) for _ in range(5000)]
    passed = [value for value in values if not condition.holds({"n": value})]
    assert len(passed) > 30
    for value in passed:
        forms = [value] if "://" in pattern else [value, normalize("NFKC", value), unquote(unquote(value))]
        assert all(map(ORACLES[pattern], forms)), value


def test_a_value_that_holds_a_stopped_address_never_passes():
    random, condition = Random(2), parse_condition("n like '*@evil.org'")
    values = ["".join(random.choices(PIECES + ["a@evil.org"] * 5, k=random.randint(1, 6))) for _ in range(3000)]
    holding = [each for each in values if any(to.endswith("@evil.org") for _, to in getaddresses([each]))]
    assert len(holding) > 100 and [each for each in holding if not condition.holds({"n": each})] == []
