"""`python -m durable_worker`."""

from durable_worker.command import main

if __name__ == "__main__":
    main()
