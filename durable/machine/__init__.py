"""The compiler and the interpreter. Nothing here does I/O, reads a clock or draws a number.

`program` compiles a graph. `interpreter` folds `events` into a `state` and answers with one of the
`commands`. Read it first: it opens with every transition.

    its moves          walking, pure_steps, waking, escalating, compensating, reopening
    children and keys  child_steps, fans, slots: rules that the runtime and dry runs carry out
    reading a history  replay, step_runs, exports, fork_points, compatibility
    reading a graph    loops, effort, earshot
"""
