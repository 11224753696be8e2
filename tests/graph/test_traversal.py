from hypothesis import given, settings
from hypothesis import strategies as st

from durable.graph import traversal

NAMES = "abcdef"


@settings(derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries({name: st.lists(st.sampled_from(NAMES), max_size=2) for name in NAMES})
)
def test_gathered_bits_agree_with_a_search_from_each_node(links):
    bit = {name: 1 << number for number, name in enumerate(NAMES)}
    after = {name: traversal.reach(links[name], links, set()) for name in NAMES}
    gathered = traversal.gather({name: [(to, bit[name]) for to in links[name]] for name in NAMES})
    assert gathered == {to: sum(bit[name] for name in NAMES if to in after[name]) for to in NAMES}
