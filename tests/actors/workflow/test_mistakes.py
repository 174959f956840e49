import pytest

from remit.actors.composition import planner_for
from remit.base.errors import RemitError
from remit.config.loading import load_settings

AT_RUN_TIME = {
    "undeclared": ('{"ntoes": []}', "wrote the field 'ntoes', which State does not declare; did you mean 'notes'?"),
    "text": ('{"count": "7"}', "wrote a value of the wrong type to the field 'count': Expected int, got str"),
    "item": ('{"notes": "one"}', "wrote a value of the wrong type to the field 'notes': Expected array, got str"),
    "inside": (
        '{"notes": [HERE]}',
        "wrote a value of the wrong type to the field 'notes': Expected str, got PosixPath",
    ),
    "both": ('{"count": 1}', "and node 'first' both wrote the field 'count' in one step, and it has no merge rule"),
    "key": ('{"scores": {"a": 2}}', "and node 'first' both wrote the key 'a' of the field 'scores' in one step"),
    "in_place": ('state.notes.append("lost")', "changed the field 'notes' in place, which would be lost"),
    "whole": ("state", "returned State(objective='Go.', count=0, notes=[], scores={}); return a dict"),
}
TWO = """
def two(second):
    flow = Workflow(State)
    flow.node(lambda state: {"count": 1, "scores": {"a": 1}}, name="first")
    flow.node(second, name="second", retries=3)
    flow.edge(START, ["first", "second"], END)
    return flow

stuck = Workflow(State)
for name in ("left", "right", "join"):
    stuck.node(lambda state: None, name=name)
stuck.branch(START, lambda state: "left", to=["left", "right"])
stuck.edge(["left", "right"], "join", END)
"""


async def test_each_mistake_in_an_update_fails_the_run_and_names_node_and_field(team, flows):
    source = TWO + "".join(f"{name} = two(lambda state: {code})\n" for name, (code, _) in AT_RUN_TIME.items())
    flows(source, dict.fromkeys([*AT_RUN_TIME, "stuck"], ""))
    await team.here()
    for name, (_, message) in AT_RUN_TIME.items():
        await team.submit(name, id=name)
        error = (await team.ended(name))["error"]
        assert error["code"] == "bad_state" and error["message"].startswith(f"node 'second' {message}"), error
    await team.submit("stuck")
    assert (await team.ended())["error"]["message"] == "nothing is left to run, and join waits for right"


NODES = "flow = Workflow(State)\nflow.node(lambda state: None, name='a')\nflow.node(lambda state: None, name='b')\n"
LINE = NODES + "flow.edge(START, 'a', 'b', END)\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (NODES + "flow.edge(START, 'a', END)", "node 'b' is unreachable"),
        (NODES + "flow.edge(START, 'a', ['b', END])", "node 'b' is a dead end"),
        (LINE + "flow.edge('a', 'bb')", "the edge from a to bb dangles: there is no node 'bb'; did you mean 'b'?"),
        (LINE + "flow.branch('b', len, to=['a', END])", "the cycle a -> b -> a has no bound"),
        (LINE + "flow.model('c', 'Hi', into='cuont')", "node 'c' writes the field 'cuont', which State does not"),
        (LINE + "flow.tool('c', 'mail')\nflow.edge('a', 'c', END)", "node 'c' needs 'mail' among the agent's tools"),
        (LINE + "flow.subgraph('c', flow)\nflow.edge('a', 'c', END)", "the subgraph 'c' contains itself"),
        (LINE + "flow.node(len, retrys=1)", "a node has no option 'retrys'; did you mean 'retries'?"),
        ("@dataclass\nclass State:\n    n: int\n" + LINE, "the field 'n' of State must say how it is updated"),
        ("@dataclass\nclass State:\n    n: Extend[int]\n" + LINE, "'n' of State is Extend, so it must be a list"),
        ("flwo = Workflow(State)", "has no Workflow 'flow'; did you mean 'flwo'?"),
    ],
)
def test_a_broken_graph_fails_at_load(flows_only, source, message):
    with pytest.raises(RemitError) as raised:
        planner_for("flow", load_settings(flows_only(source)))
    assert message in raised.value.message
