"""Units of work: advance an instance, run an attempt, look for its events, commit.

An `engine` claims instances. Each is a `run`, which makes an `attempt` at each step, notes what
happened in its `journal`, and has the `committer` store that. All else is a `service`: a loop that
wakes instances, admits them, moves their fans on or carries the `outbox`.

The engine has some words of its own:

- lane: what a worker must serve to take a queued instance. It is a step type, a subject type, or
  "" for any worker.
- fence: the `epoch` and `seq` of a queue row. A write applies only while they are unchanged.
- mail: a counter on the queue row, raised by whatever the instance should look at before it sleeps.
- hint: a NOTIFY that wakes a service sooner than its next poll.
- gate: where a new instance waits for its delay, or for a slot of `settings.concurrency`.
- fan: the children that one visit waits for. A word is a message to a fan, as that a child ended.
- courier: the function that carries the outbox's messages of one topic, to listeners or to a URL.
"""
