"""The public calls.

`client` has `Client`, and `instance` the handle that it returns. `definitions`, `approvals`,
`hooks` and `owners` are the client's attributes of those names. All of them share one `session`.
`sync` offers the same calls without `await`.
"""
