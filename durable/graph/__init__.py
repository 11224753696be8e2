"""The graph format. A file is named for the word of the format that it implements.

A document goes through `reading` (a file or a dict becomes JSON), `parsing` (JSON becomes the
classes of `model`) and `validation`. `machine` then compiles it.

    parts of a graph   triggers, inputs, retries, escalations, compensations, parties, inline,
                       and `builtins` for the steps. `fields` has the types that they share.
    reading data       paths, values, conditions and their operators, all over a `scope`
    time               durations, instants, calendars, schedules and their presets, wall_clock
    messages           report, wording, pydantic_errors, unsupported
    tools              builder, diff, templates and their flags, editor_schema
"""
