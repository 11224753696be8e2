from contextlib import contextmanager, nullcontext


@contextmanager
def pinned(store, conn):
    """Have a `Database` do everything on one connection, so that one transaction sees it all."""
    fetch = store.fetch
    store.fetch = lambda *arguments, **_: fetch(*arguments, conn=conn)
    store.connection = store.transaction = lambda: nullcontext(conn)
    yield
    del store.fetch, store.connection, store.transaction
