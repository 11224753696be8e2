"""Every line of SQL. It stores and finds; what happens next is for `durable.machine` to say.

Statements are static and name their tables `durable.<table>`, which `Database` rewrites to the
configured schema. Three conventions keep them fast and safe:

- A batch is passed as arrays, one for each column.
- An instance's queue row is locked before any other row of it, and a batch skips locked rows, so
  that there is no deadlock and one held row stalls no other.
- A join on a key is written `key = ANY(ARRAY[other])`, or as a lateral subquery that cannot be
  flattened. Both leave an index probe as the only plan. A plain `=` would let a plan made while a
  table was empty scan all of it after it has filled.
"""
