"""Every line of SQL. It stores and finds; what happens next is for `durable.machine` to say.

Statements are static and name their tables `durable.<table>`, which `Database` rewrites to the
configured schema. These conventions keep them fast and safe:

- A batch is passed as arrays, one for each column.
- An instance's queue row is locked before any other row of it. A batch skips locked rows, so that
  one held row stalls no other. One that cannot skip any waits for all of them in one statement, in
  the order of their ids (`queue.LOCK_ALL`), so that there is no deadlock.
- A join on a key is written `key = ANY(ARRAY[other])`, or as a lateral subquery that cannot be
  flattened, which is what `OFFSET 0` is for. Both leave an index probe as the only plan. A plain
  `=` would let a plan made while a table was empty scan all of it after it has filled.
- `column || ''` keeps the planner from an index on that column, where another is the right one.
"""
