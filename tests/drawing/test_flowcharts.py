import pytest

from durable.drawing import mermaid
from tests.support.graphs import START, chain, graph, node


def test_a_flowchart_has_shapes_labels_and_inline_graphs():
    each = node("each", "map", {"graph": chain(output=1)}, settle=True)
    nodes = [START, node("if", "condition"), each, node("end", "end")]
    edges = ["start if", "if true each", "if error end", "each nowhere"]
    assert mermaid(graph(nodes, edges)).split("\n  ") == [
        "flowchart TD",
        'n0(["start<br>manual trigger"])',
        'n1{{"if<br>condition"}}',
        'n2[["each<br>map<br>settles"]]',
        'n3(["end<br>completed"])',
        "n0 --> n1",
        'n1 -->|"true"| n2',
        'n1 -.->|"error"| n3',
        'subgraph g1["each"]',
        '  n4(["start<br>manual trigger"])',
        '  n5(["done<br>completed"])',
        "  n4 --> n5",
        "end",
        "n2 -.- g1",
    ]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("timed_out größe a-b", "timed_out größe a-b"),
        ('"]|<b>', "#34;#93;#124;#60;b#62;"),
        ("#quot;&lt;", "#35;quot#59;#38;lt#59;"),
        ("`*a*` _b_", "#96;#42;a#42;#96; #95;b#95;"),
        ("%%$$fa:fa-car", "#37;#37;#36;#8203;#36;fa#58;#8203;fa-car"),
        ("direction LR", "direction#32;LR"),
        ("a\nclick n0", "a#92;#8203;nclick n0"),
    ],
)
def test_markup_and_mermaids_own_syntax_stay_text(text, written):
    document = {
        "nodes": [node(text, "set")],
        "edges": [{"from": text, "to": text, "outcome": text}],
    }
    assert mermaid(document).split("\n  ")[1:] == [
        f'n0["{written}<br>set"]',
        f'n0 -->|"{written}"| n0',
    ]
