"""Dry runs: the real interpreter on a virtual clock, with stand-ins for all that has effects.

`calls` has the entry points. From the outside in:

    Library    the graphs of a call, each a `Sheet`
    Scenario   what the caller gave, such as the input and the `assumptions`
    Trial      one walk of a scenario, with its clock. `exploring` makes many.
    Player     one instance in a trial. The children of one of its visits are a `Family`.
    Scene      one attempt of a player, which `attempts` has `stand_ins` or `fans` answer

What nobody gave is made up by `samples`, to meet the `demands` that the graph will make of it.
"""
