"""Dry runs: the real interpreter on a virtual clock, with stand-ins for all that has effects.

`calls` has the entry points. A `Scenario` is what the caller gave, a `Trial` one walk of it,
and a `Player` one instance in that walk. What nobody gave comes from `samples`, which reads in
`demands` what the graph will ask of a value. `exploring` varies a scenario to cover its edges.
"""
